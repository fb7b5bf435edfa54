//! One moto server for all tests, on loopback, with signature checks on.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;

use fleetcore::providers::Ec2Broker;
use serde_json::{Value, json};

const MISSING: &str =
    "moto_server is not on PATH; run the tests through `tools/with-programs moto_server=moto --`";

pub(super) struct Moto {
    endpoint: String,
    pub key_id: String,
    secret: String,
    pub image: String,
    pub vpc: String,
    /// In `vpc`, in `us-east-1b` and `us-east-1c`.
    pub subnets: [String; 2],
    pub security_group: String,
    /// A shell that ends the server when its input closes, as it does however the tests end.
    _keeper: Child,
}

/// `None`, with a note, if moto is not installed.
pub(super) fn moto() -> Option<&'static Moto> {
    static SERVER: OnceLock<Option<Moto>> = OnceLock::new();
    let moto = SERVER.get_or_init(Moto::start).as_ref();
    if moto.is_none() {
        assert_ne!(std::env::var("CI").as_deref(), Ok("true"), "{MISSING}");
        // The test harness hides what `eprintln!` writes in a test that passes.
        std::io::Write::write_all(&mut std::io::stderr(), format!("SKIPPED: {MISSING}\n").as_bytes())
            .unwrap();
    }
    moto
}

fn between<'a>(xml: &'a str, tag: &str) -> &'a str {
    let (_, rest) = xml.split_once(&format!("<{tag}>")).unwrap_or_else(|| panic!("no {tag} in {xml}"));
    rest.split_once('<').unwrap().0
}

impl Moto {
    fn start() -> Option<Self> {
        std::env::split_paths(&std::env::var_os("PATH")?)
            .find(|folder| folder.join("moto_server").is_file())?;
        let script = "moto_server -H 127.0.0.1 -p 0 & exec 2>/dev/null; read -r _; kill $!; wait";
        let mut keeper = Command::new("sh")
            .args(["-c", script])
            .envs([("MOTO_EC2_ENABLE_INSTANCE_TYPE_VALIDATION", "1"), ("MOTO_ENABLE_AMI_VALIDATION", "1")])
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut log = BufReader::new(keeper.stderr.take().unwrap()).lines().map_while(Result::ok);
        let mut said = String::new();
        let port = log.find_map(|line| {
            said += &format!("{line}\n");
            Some(
                line.split_once("http://127.0.0.1:")?
                    .1
                    .chars()
                    .take_while(char::is_ascii_digit)
                    .collect::<String>(),
            )
        });
        let port = port.unwrap_or_else(|| panic!("moto_server did not start:\n{said}"));
        std::thread::spawn(move || log.count());
        Some(Self::furnish(format!("http://127.0.0.1:{port}"), keeper))
    }

    /// Makes a user and a network while requests need no signature, then turns the checks on.
    fn furnish(endpoint: String, keeper: Child) -> Self {
        let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
        let ask = |service: &str, form: &str| {
            let scope = format!(
                "AWS4-HMAC-SHA256 Credential=x/20200101/us-east-1/{service}/aws4_request, Signature=x"
            );
            let request = agent.post(&endpoint).header("authorization", scope);
            let version = if service == "iam" { "2010-05-08" } else { "2016-11-15" };
            let form = format!("{form}&Version={version}");
            let mut response =
                request.send_form(form.split('&').filter_map(|pair| pair.split_once('='))).unwrap();
            response.body_mut().read_to_string().unwrap()
        };
        let policy = json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "ec2:*", "Resource": "*"}]});
        ask("iam", "Action=CreateUser&UserName=tests");
        ask("iam", &format!("Action=PutUserPolicy&UserName=tests&PolicyName=ec2&PolicyDocument={policy}"));
        let key = ask("iam", "Action=CreateAccessKey&UserName=tests");

        let images = ask("ec2", "Action=DescribeImages&Filter.1.Name=name&Filter.1.Value.1=ubuntu*");
        let vpc = between(&ask("ec2", "Action=CreateVpc&CidrBlock=10.0.0.0/16"), "vpcId").to_string();
        let subnets = [(1, 'b'), (2, 'c')].map(|(number, zone)| {
            let form = format!("Action=CreateSubnet&VpcId={vpc}&CidrBlock=10.0.{number}.0/24&AvailabilityZone=us-east-1{zone}");
            between(&ask("ec2", &form), "subnetId").to_string()
        });
        let group =
            ask("ec2", &format!("Action=CreateSecurityGroup&VpcId={vpc}&GroupName=web&GroupDescription=web"));
        agent.post(format!("{endpoint}/moto-api/reset-auth")).content_type("text/plain").send("0").unwrap();
        Self {
            key_id: between(&key, "AccessKeyId").into(),
            secret: between(&key, "SecretAccessKey").into(),
            image: between(&images, "imageId").into(),
            security_group: between(&group, "groupId").into(),
            endpoint,
            vpc,
            subnets,
            _keeper: keeper,
        }
    }

    pub(super) fn broker(&self, changes: Value) -> Ec2Broker {
        let base = json!({
            "region": "us-east-1",
            "endpoint": self.endpoint,
            "credentials": {"keys": {"access_key_id": self.key_id, "secret_access_key": self.secret}},
            "images": {"amd64": self.image},
        });
        Ec2Broker::new(super::overlaid(base, changes).unwrap()).unwrap()
    }
}
