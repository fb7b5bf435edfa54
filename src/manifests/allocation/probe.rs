//! Checks as readiness probes. A container has one, so further checks get containers of their own.

use serde_json::{Value, json};

use super::helper::helper_name;
use super::pod::{PodBuilder, seconds};
use crate::manifests::literal::literal;
use crate::manifests::object::Object;
use crate::model::docker::config::untrusted;
use crate::model::job::{Check, Group, NamedCheck};
use crate::model::text::quoted;

/// Each costs the node a process.
const MOST_PROBERS: usize = 16;

/// The container that probes for the group's check at `index`, if no task's is free.
pub(super) fn prober(index: usize) -> String {
    helper_name(&format!("check-{index}"))
}

/// Each check with the position of the task whose container probes for it, if one is free. A script
/// needs its own task's. The others reach the whole pod's network from any.
pub(super) fn assign_probes(group: &Group) -> Vec<(NamedCheck<'_>, Option<usize>)> {
    let mut is_free: Vec<bool> = group.tasks.iter().map(|task| task.runs_once_at().is_none()).collect();
    let mut checks: Vec<_> = group.checks().into_iter().map(|named| (named, None)).collect();
    let is_script = |named: &NamedCheck| named.check.kind == "script";
    let main = group.tasks.iter().position(|task| task.lifecycle.is_none());
    for scripts in [true, false] {
        for (named, prober) in checks.iter_mut().filter(|(named, _)| is_script(named) == scripts) {
            let own =
                named.task_name().map_or(main, |name| group.tasks.iter().position(|it| it.name == name));
            let any = || is_free.iter().position(|is_free| *is_free && !scripts);
            *prober = own.filter(|at| is_free[*at]).or_else(any);
            if let Some(at) = prober {
                is_free[*at] = false;
            }
        }
    }
    checks
}

impl PodBuilder<'_> {
    /// Returns the containers for the checks that no task's can take.
    pub(super) fn add_probes(&mut self, containers: &mut [Value]) -> Vec<Value> {
        let (services, mut probers) = (self.all_services(), Vec::new());
        let paths = services.iter().flat_map(|(path, service, _)| {
            (0..service.checks.len()).map(move |index| format!("{path}.Checks[{index}]"))
        });
        for (index, (path, (named, at))) in paths.zip(assign_probes(self.group)).enumerate() {
            self.refuse_blocks(&format!("{path}."), &named.check.extra, &["CheckRestart"]);
            let name = quoted(&named.name);
            match (named.task_name().filter(|name| self.group.task(name).is_none()), at) {
                (Some(task), _) => {
                    self.fail(format!("{path}.TaskName"), format!("the group has no task {}", quoted(task)))
                }
                (_, Some(at)) => containers[at]["readinessProbe"] = self.probe(&path, &named, at),
                _ if named.check.kind == "script" => self.refuse(
                    path,
                    format!("the script check {name}: each task that keeps running can take one"),
                ),
                _ if probers.len() == MOST_PROBERS => self.refuse(
                    path,
                    format!("the check {name}: a group can have {MOST_PROBERS} more checks than tasks"),
                ),
                _ => {
                    let script = "trap exit TERM; sleep 2147483647 & wait";
                    let mut helper = self.helper(&format!("check-{index}"), &["sh", "-c", script]);
                    helper["readinessProbe"] = self.probe_of(&path, &named);
                    probers.push(helper);
                }
            }
        }
        probers
    }

    /// The probe for one check, which any container can have unless it runs a script.
    pub(super) fn probe_of(&mut self, path: &str, named: &NamedCheck) -> Value {
        let main = self.group.tasks.iter().position(|task| task.lifecycle.is_none());
        self.probe(path, named, main.unwrap_or_default())
    }

    /// The host that the kubelet should ask in the pod's place, if any, and the port.
    fn target(&mut self, path: &str, named: &NamedCheck, expand: &dyn Fn(&str) -> String) -> Value {
        let (label, own) = (expand(named.port()), expand(named.service.address()));
        let inside = self.port(path, named.task_name(), &label);
        let (host, port) =
            self.assignment.endpoint(named.service, named.task_name().unwrap_or_default(), &label, &own);
        if self.is_elsewhere(&own) && !self.is_open(&own) {
            if !self.scope.trust.host_network {
                let what = "a check of a service's own address, which the kubelet makes from its node,";
                self.fail(path, untrusted(what, "host_network"));
            }
            return json!({"host": host, "port": port});
        }
        // There the pod's address is the node's, and the task may listen on its port's alone.
        let is_apart = self.has_machines_network() && host != self.assignment.allocation.address;
        json!({"host": (is_apart && !self.is_open(&host)).then_some(host), "port": inside})
    }

    /// A check that names no task has the variables of the one at the position `task`.
    fn probe(&mut self, path: &str, named: &NamedCheck, task: usize) -> Value {
        let (check, assignment) = (named.check, self.assignment);
        let owner = named.task_name().and_then(|name| self.group.task(name));
        let variables = self.variables(owner.unwrap_or(&self.group.tasks[task]));
        let expand = &|text: &str| assignment.interpolate(text, &variables);
        let mut probe = match check.kind.as_str() {
            "script" => {
                let words = std::iter::once(&check.command).chain(&check.args);
                json!({"exec": {"command": Vec::from_iter(words.map(|word| literal(&expand(word))))}})
            }
            "tcp" => json!({"tcpSocket": self.target(path, named, expand)}),
            "grpc" => {
                if check.grpc_use_tls() {
                    self.refuse(format!("{path}.GRPCUseTLS"), "grpc_use_tls");
                }
                let target = self.target(path, named, expand);
                if !target["host"].is_null() {
                    self.refuse(path, "a gRPC check of another address than its pod's");
                }
                json!({"grpc": {"port": target["port"], "service": expand(check.grpc_service())}})
            }
            _ => {
                let (mut request, mut target) =
                    (self.request(path, check, expand), self.target(path, named, expand));
                (request["host"], request["port"]) = (target["host"].take(), target["port"].take());
                json!({"httpGet": request})
            }
        };
        let times = |count: u64| count.clamp(1, i32::MAX as u64);
        probe["periodSeconds"] = json!(seconds(check.interval));
        probe["timeoutSeconds"] = json!(seconds(check.timeout));
        probe["successThreshold"] = json!(times(check.success_before_passing()));
        probe["failureThreshold"] = json!(times(check.failures_before_critical()));
        probe
    }

    fn request(&mut self, path: &str, check: &Check, expand: &dyn Fn(&str) -> String) -> Value {
        if !check.method.is_empty() && !check.method.eq_ignore_ascii_case("GET") {
            self.refuse(
                format!("{path}.Method"),
                format!("the method {}; a probe uses GET", quoted(&check.method)),
            );
        }
        let server_name = check.tls_server_name();
        for (key, what, value) in
            [("Body", "a check's body", check.body()), ("TLSServerName", "tls_server_name", server_name)]
        {
            if !value.is_empty() {
                self.refuse(format!("{path}.{key}"), what);
            }
        }
        let protocol = check.protocol().to_ascii_lowercase();
        match protocol.as_str() {
            "" | "http" => {}
            "https" if check.tls_skip_verify() => {}
            "https" => self
                .refuse(format!("{path}.Protocol"), "verifying a check's certificate; set tls_skip_verify"),
            other => {
                self.refuse(format!("{path}.Protocol"), format!("checks with the protocol {}", quoted(other)))
            }
        }
        let mut headers = Vec::new();
        for (name, value) in check.headers() {
            let (name, value) = (expand(name), expand(value.text()));
            let is_plain = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
            if !is_plain || value.contains(['\r', '\n', '\0']) {
                let rule = "must have a name of letters, digits and \"-\", and one line of text";
                self.fail(format!("{path}.Header"), format!("the header {} {rule}", quoted(&name)));
            }
            headers.push(json!({"name": name, "value": value}));
        }
        // Without the slash, the kubelet would read the path as a whole URL.
        let target = format!("/{}", expand(&check.path).trim_start_matches('/'));
        json!({"path": target, "scheme": (protocol == "https").then_some("HTTPS"), "httpHeaders": headers})
    }
}
