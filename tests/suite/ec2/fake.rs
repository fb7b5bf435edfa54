//! A small EC2 on loopback that honours client tokens, pages by two, shows new instances late, and
//! fails on request. It checks a request's key id and date, but not its signature.

use std::collections::{BTreeMap, VecDeque};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use fleetcore::providers::{Ec2Broker, Ec2Settings};
use serde_json::{Value, json};

/// A request's parameters and, in lower case, its headers.
pub(super) type Form = BTreeMap<String, String>;

/// What happens to one request in place of the usual.
pub(super) enum Fault {
    /// It is not carried out, and gets this status and body.
    Answer(u16, String),
    /// It is carried out, and the connection closes without an answer.
    LoseAnswer,
    /// It is carried out and never answered. The sender is told once it has arrived.
    Hang(Sender<()>),
}

pub(super) fn refusal(status: u16, code: &str, message: &str) -> Fault {
    let error = format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>");
    Fault::Answer(status, format!("<Response><Errors>{error}</Errors></Response>"))
}

pub(super) struct Made {
    pub id: String,
    pub state: &'static str,
    pub request: Form,
    /// How many more requests do not know of it.
    pub unknown_for: u32,
    pub protected: bool,
}

#[derive(Default)]
pub(super) struct Cloud {
    pub instances: Vec<Made>,
    pub requests: Vec<Form>,
    /// Each is for the next request with this action.
    pub faults: VecDeque<(&'static str, Fault)>,
    /// How many requests do not know of a new instance.
    pub lag: u32,
    /// The only access key id that it takes, if any.
    pub key_id: Option<&'static str>,
    /// How many minutes its clock is ahead of this host's.
    pub minutes_ahead: i64,
    /// While a zone is disrupted, instances can be described only by id, and only outside it. Launches
    /// there are carried out, and answered with an error.
    pub disrupted: Option<&'static str>,
    /// Whether the policy allows termination by tag, which an instance that is gone does not have.
    pub allows_by_tag: bool,
    /// An action that answers with a server error.
    pub outage: Option<&'static str>,
    /// Whether it also sells [`SPECIAL_TYPES`].
    pub sells_special: bool,
}

pub(super) struct Fake {
    endpoint: String,
    cloud: Arc<Mutex<Cloud>>,
}

impl Fake {
    pub(super) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let fake =
            Self { endpoint: format!("http://{}", listener.local_addr().unwrap()), cloud: Arc::default() };
        let cloud = fake.cloud.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let cloud = cloud.clone();
                std::thread::spawn(move || serve(stream, &cloud));
            }
        });
        fake
    }

    pub(super) fn cloud(&self) -> MutexGuard<'_, Cloud> {
        self.cloud.lock().unwrap()
    }

    pub(super) fn next(&self, action: &'static str, fault: Fault) {
        self.cloud().faults.push_back((action, fault));
    }

    pub(super) fn settings(&self, changes: Value) -> serde_json::Result<Ec2Settings> {
        let base = json!({
            "region": "us-east-1",
            "endpoint": self.endpoint,
            "credentials": {"keys": {"access_key_id": "ID", "secret_access_key": "SECRET"}},
            "images": {"amd64": "ami-1"},
        });
        super::overlaid(base, changes)
    }

    pub(super) fn broker(&self, changes: Value) -> Ec2Broker {
        Ec2Broker::new(self.settings(changes).unwrap()).unwrap()
    }
}

fn serve(mut stream: TcpStream, cloud: &Mutex<Cloud>) -> Option<()> {
    let form = receive(&stream)?;
    let mut cloud = cloud.lock().unwrap();
    cloud.requests.push(form.clone());
    let fault = cloud.faults.iter().position(|(action, _)| *action == form["Action"]);
    let outcome = match fault.and_then(|at| cloud.faults.remove(at)) {
        Some((_, answer @ Fault::Answer(..))) => answer,
        fault => {
            let answer = cloud.answer(&form);
            fault.map_or(answer, |(_, fault)| fault)
        }
    };
    let date = httpdate::fmt_http_date(cloud.now());
    drop(cloud);
    match outcome {
        Fault::Answer(status, body) => {
            let head = format!("HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}", body.len());
            stream.write_all(format!("{head}\r\nDate: {date}\r\n\r\n{body}").as_bytes()).ok()
        }
        Fault::LoseAnswer => None,
        Fault::Hang(arrived) => arrived.send(()).ok().and(stream.read(&mut [0]).ok().map(drop)),
    }
}

fn receive(stream: &TcpStream) -> Option<Form> {
    let mut reader = BufReader::new(stream);
    let head = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let header =
        |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.into()));
    let mut form: Form = head.filter_map(header).collect();
    let mut body = String::new();
    reader.take(form.get("content-length")?.parse().ok()?).read_to_string(&mut body).ok()?;
    for (name, value) in body.split('&').filter_map(|pair| pair.split_once('=')) {
        let value = value.replace('+', " ");
        form.insert(name.into(), percent_encoding::percent_decode_str(&value).decode_utf8().ok()?.into());
    }
    Some(form)
}

fn list<'a>(form: &'a Form, name: &str, suffix: &str) -> Vec<&'a str> {
    (1..).map_while(|n| form.get(&format!("{name}.{n}{suffix}")).map(String::as_str)).collect()
}

impl Made {
    fn tags(&self) -> BTreeMap<&str, &str> {
        let part = |suffix| list(&self.request, "TagSpecification.1.Tag", suffix);
        part(".Key").into_iter().zip(part(".Value")).collect()
    }

    fn passes(&self, form: &Form) -> bool {
        list(form, "Filter", ".Name").into_iter().zip(1..).all(|(name, n)| {
            let value = match name {
                "instance-id" => Some(&*self.id),
                "instance-state-name" => Some(self.state),
                _ => self.tags().get(name.strip_prefix("tag:").unwrap()).copied(),
            };
            value.is_some_and(|value| list(form, &format!("Filter.{n}.Value"), "").contains(&value))
        })
    }

    fn xml(&self) -> String {
        let tags = self
            .tags()
            .into_iter()
            .map(|(key, value)| format!("<item><key>{key}</key><value>{value}</value></item>"));
        let (id, state, zone) = (&self.id, self.state, &self.request["Placement.AvailabilityZone"]);
        format!(
            "<instancesSet><item><instanceId>{id}</instanceId><instanceState><name>{state}</name></instanceState>\
            <placement><availabilityZone>{zone}</availabilityZone></placement><tagSet>{}</tagSet></item></instancesSet>",
            tags.collect::<String>()
        )
    }
}

/// The page of `items` that the request asks for.
fn page(form: &Form, set: &str, items: impl IntoIterator<Item = String>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| format!("<item>{item}</item>")).collect();
    let start = form.get("NextToken").map_or(0, |token| token.parse().unwrap());
    let end = items.len().min(start + 2);
    let next = if end < items.len() { end.to_string() } else { String::new() };
    format!("<{set}>{}</{set}><nextToken>{next}</nextToken>", items[start..end].concat())
}

const ZONES: [&str; 2] = ["us-east-1a", "us-east-1b"];
/// Names, cores, and spot prices by zone.
const TYPES: [(&str, u32, [f64; 2]); 3] =
    [("m5.2xlarge", 8, [0.16, 0.17]), ("m5.large", 2, [0.05, 0.04]), ("m5.xlarge", 4, [0.08, 0.08])];

/// Names and what marks them out. Each is larger and cheaper than any of [`TYPES`].
const SPECIAL_TYPES: [(&str, &str); 8] = [
    ("f2.big", "<fpgaInfo><fpgas><item/></fpgas></fpgaInfo>"),
    (
        "g5.big",
        "<gpuInfo><gpus><item><name>A10G</name><manufacturer>NVIDIA</manufacturer><count>4</count>\
        <memoryInfo><sizeInMiB>24576</sizeInMiB></memoryInfo></item></gpus></gpuInfo>",
    ),
    (
        "g5.metal",
        "<gpuInfo><gpus><item/><item><name>L4</name><manufacturer>NVIDIA</manufacturer><count>0</count>\
        <logicalGpuCount>1</logicalGpuCount></item></gpus></gpuInfo><bareMetal>true</bareMetal>",
    ),
    (
        "inf1.big",
        "<inferenceAcceleratorInfo><accelerators><member/></accelerators></inferenceAcceleratorInfo>",
    ),
    ("m5.metal", "<bareMetal>true</bareMetal>"),
    ("m5d.metal", "<bareMetal>true</bareMetal>"),
    ("trn1.big", "<neuronInfo><neuronDevices><item/></neuronDevices></neuronInfo>"),
    ("vt1.big", "<mediaAcceleratorInfo><accelerators><item/></accelerators></mediaAcceleratorInfo>"),
];
/// An image that the account may not use.
pub(super) const PRIVATE_IMAGE: &str = "ami-private";

/// What never changes.
fn catalog(action: &str, form: &Form, special: &[(&'static str, &'static str)]) -> String {
    let usual = TYPES.map(|(name, cores, prices)| (name, cores, prices, ""));
    let special = special.iter().map(|&(name, marks)| (name, 16, [0.01; 2], marks));
    let types = Vec::from_iter(usual.into_iter().chain(special));
    let offers =
        types.iter().flat_map(|(name, _, prices, _)| ZONES.iter().zip(prices).map(move |it| (name, it)));
    let offers = offers.map(|(name, (zone, price))| {
        format!(
            "<instanceType>{name}</instanceType><location>{zone}</location><spotPrice>{price}</spotPrice>"
        )
    });
    let types = types.iter().map(|(name, cores, _, marks)| {
        format!(
            "<instanceType>{name}</instanceType>{marks}<supportedUsageClasses><item>on-demand</item></supportedUsageClasses>\
            <processorInfo><supportedArchitectures><item>x86_64</item></supportedArchitectures></processorInfo>\
            <vCpuInfo><defaultVCpus>{cores}</defaultVCpus></vCpuInfo><memoryInfo><sizeInMiB>8192</sizeInMiB></memoryInfo>"
        )
    });
    let zones = ZONES.map(|zone| format!("<zoneName>{zone}</zoneName><zoneState>available</zoneState>"));
    let image = "<rootDeviceName>/dev/xvda</rootDeviceName><blockDeviceMapping><item>\
        <deviceName>/dev/xvda</deviceName><ebs><volumeSize>8</volumeSize></ebs></item></blockDeviceMapping>";
    match action {
        "DescribeAvailabilityZones" => page(form, "availabilityZoneInfo", zones),
        "DescribeImages" => page(form, "imagesSet", [image.into()]),
        "DescribeInstanceTypes" => page(form, "instanceTypeSet", types),
        "DescribeInstanceTypeOfferings" => page(form, "instanceTypeOfferingSet", offers),
        "DescribeSpotPriceHistory" => page(form, "spotPriceHistorySet", offers),
        _ => panic!("the fake has no {action}"),
    }
}

impl Cloud {
    fn now(&self) -> SystemTime {
        let amount = Duration::from_secs(self.minutes_ahead.unsigned_abs() * 60);
        if self.minutes_ahead < 0 { SystemTime::now() - amount } else { SystemTime::now() + amount }
    }

    /// Whether the request's time of day is more than five minutes off.
    fn is_misdated(&self, form: &Form) -> bool {
        let part = |at: usize| form["x-amz-date"][at..at + 2].parse::<u64>().unwrap();
        let now = self.now().duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs();
        (300..86_100).contains(&((now - (part(9) * 3600 + part(11) * 60 + part(13))) % 86_400))
    }

    fn answer(&mut self, form: &Form) -> Fault {
        let is_unknown = |id| !form["authorization"].contains(&format!("Credential={id}/"));
        if self.key_id.is_some_and(is_unknown) || self.is_misdated(form) {
            return refusal(401, "AuthFailure", "not able to validate the credentials");
        }
        if form.get("ImageId").is_some_and(|id| id == PRIVATE_IMAGE) {
            return refusal(400, "AuthFailure", "Not authorized for images");
        }
        let action = &*form["Action"];
        let result = match action {
            _ if self.outage == Some(action) => Err("Unavailable"),
            "RunInstances" if self.disrupted == Some(&form["Placement.AvailabilityZone"]) => {
                self.run(form).and(Err("Unavailable"))
            }
            "RunInstances" => self.run(form),
            "TerminateInstances" => self.terminate(&list(form, "InstanceId", "")),
            "DescribeInstances" => self.describe(form),
            _ => Ok(catalog(action, form, if self.sells_special { &SPECIAL_TYPES } else { &[] })),
        };
        if action != "RunInstances" {
            self.instances.iter_mut().for_each(|it| it.unknown_for = it.unknown_for.saturating_sub(1));
        }
        match result {
            Ok(body) => Fault::Answer(200, format!("<{action}Response>{body}</{action}Response>")),
            Err(code) => refusal(if code == "Unavailable" { 503 } else { 400 }, code, "refused"),
        }
    }

    fn describe(&self, form: &Form) -> Result<String, &'static str> {
        let ids = list(form, "InstanceId", "");
        let known = self.instances.iter().filter(|it| it.unknown_for == 0);
        let named = Vec::from_iter(known.filter(|it| ids.is_empty() || ids.contains(&&*it.id)));
        let is_reached = |zone| named.iter().any(|it| it.request["Placement.AvailabilityZone"] == zone);
        if self.disrupted.is_some_and(|zone| ids.is_empty() || is_reached(zone)) {
            return Err("Unavailable");
        }
        if named.len() < ids.len() {
            return Err("InvalidInstanceID.NotFound");
        }
        Ok(page(form, "reservationSet", named.into_iter().filter(|it| it.passes(form)).map(Made::xml)))
    }

    fn run(&mut self, form: &Form) -> Result<String, &'static str> {
        let mut request = form.clone();
        request.retain(|name, _| name.starts_with(char::is_uppercase));
        let same = |it: &&Made| {
            ["ClientToken", "Placement.AvailabilityZone"].iter().all(|key| it.request[*key] == form[*key])
        };
        if let Some(earlier) = self.instances.iter().find(same) {
            return if earlier.request == request {
                Ok(earlier.xml())
            } else {
                Err("IdempotentParameterMismatch")
            };
        }
        let id = format!("i-{}", self.instances.len());
        self.instances.push(Made { id, state: "running", request, unknown_for: self.lag, protected: false });
        Ok(self.instances.last().unwrap().xml())
    }

    fn terminate(&mut self, ids: &[&str]) -> Result<String, &'static str> {
        let named = self.instances.iter_mut().filter(|it| it.unknown_for == 0 && ids.contains(&&*it.id));
        let named: Vec<_> = named.collect();
        if named.len() < ids.len() {
            return Err(if self.allows_by_tag {
                "UnauthorizedOperation"
            } else {
                "InvalidInstanceID.NotFound"
            });
        }
        if self.allows_by_tag && named.iter().any(|it| !it.tags().contains_key("fleetcore-fleet")) {
            return Err("UnauthorizedOperation");
        }
        if named.iter().any(|it| it.protected) {
            return Err("OperationNotPermitted");
        }
        named.into_iter().for_each(|it| it.state = "terminated");
        Ok(String::new())
    }
}
