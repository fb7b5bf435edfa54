//! Checks as readiness probes, of which a container has one.

use serde_json::{Value, json};

use super::pod::{PodBuilder, seconds};
use crate::manifests::literal::literal;
use crate::manifests::object::Object;
use crate::model::job::{Check, Group, NamedCheck};
use crate::model::text::quoted;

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
    pub(super) fn add_probes(&mut self, containers: &mut [Value]) {
        let services = self.all_services();
        let paths = services.iter().flat_map(|(path, service, _)| {
            (0..service.checks.len()).map(move |index| format!("{path}.Checks[{index}]"))
        });
        for (path, (named, prober)) in paths.zip(assign_probes(self.group)) {
            self.refuse_blocks(&format!("{path}."), &named.check.extra, &["CheckRestart"]);
            let owner = named.task_name().map(|name| self.group.task(name).ok_or(name)).transpose();
            match (owner, prober) {
                (Err(name), _) => {
                    self.fail(format!("{path}.TaskName"), format!("the group has no task {}", quoted(name)))
                }
                (_, None) => {
                    let what = format!(
                        "the check {}: each task that keeps running can take one",
                        quoted(&named.name)
                    );
                    self.refuse(path, what);
                }
                (Ok(owner), Some(at)) => {
                    let (variables, assignment) =
                        (self.variables(owner.unwrap_or(&self.group.tasks[at])), self.assignment);
                    let expand = |text: &str| assignment.interpolate(text, &variables);
                    containers[at]["readinessProbe"] = self.probe(&path, &named, &expand);
                }
            }
        }
    }

    fn probe(&mut self, path: &str, named: &NamedCheck, expand: &dyn Fn(&str) -> String) -> Value {
        let check = named.check;
        let label = expand(named.port());
        let mut probe = match check.kind.as_str() {
            "script" => {
                let words = std::iter::once(&check.command).chain(&check.args);
                json!({"exec": {"command": Vec::from_iter(words.map(|word| literal(&expand(word))))}})
            }
            "tcp" => json!({"tcpSocket": {"port": self.port(path, &label)}}),
            "grpc" => {
                if check.grpc_use_tls() {
                    self.refuse(format!("{path}.GRPCUseTLS"), "grpc_use_tls");
                }
                json!({"grpc": {"port": self.port(path, &label), "service": expand(check.grpc_service())}})
            }
            _ => {
                let mut request = self.request(path, check, expand);
                request["port"] = json!(self.port(path, &label));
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
        let protocol = check.protocol();
        match protocol {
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
