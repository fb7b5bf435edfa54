//! The network that a pod's tasks share: whose it is, what it is called, and how it resolves names.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde_json::{Value, json};

use super::RUNNER;
use super::pod::PodBuilder;
use crate::manifests::names::Rule;
use crate::manifests::object::{Object, push};
use crate::model::docker::config::{Config, Unknowns, untrusted};
use crate::model::job::{Network, Task};
use crate::model::text::quoted;

/// A resolver asks no more, and Kubernetes takes no more.
const MOST_SERVERS: usize = 3;
const MOST_SEARCHES: usize = 32;
/// What Linux takes.
const LONGEST_HOSTNAME: usize = 64;

/// Docker's keys for the servers, the search domains and the options.
const DNS_KEYS: [&str; 3] = ["dns_servers", "dns_search_domains", "dns_options"];

fn is_dotted_name(name: &str) -> bool {
    name.split('.').all(|part| Rule::Label.check(part).is_ok())
}

impl<'a> PodBuilder<'a> {
    pub(super) fn has_machines_network(&self) -> bool {
        self.shared.get("hostNetwork").is_some_and(|it| it.value == true)
    }

    /// Takes the task's keys about the network.
    pub(super) fn join_network(&mut self, task: &'a Task, config: &mut Config) {
        const MODE: &str = "network_mode";
        match config.choice(MODE).as_str() {
            "" | "default" => {}
            "bridge" => self.share(config, MODE, "hostNetwork", json!(false)),
            "host" => {
                config.needs_trust(
                    MODE,
                    "the machine's network",
                    "host_network",
                    self.scope.trust.host_network,
                );
                self.share(config, MODE, "hostNetwork", json!(true));
                self.on_machines_network.insert(&task.name);
            }
            other => {
                let what = format!(
                    "the network_mode {}; a pod has the cluster's network or its node's",
                    quoted(other)
                );
                config.refuse(MODE, what);
            }
        }
        let (uts_mode, is_on_machine) =
            (config.choice("uts_mode"), self.on_machines_network.contains(&*task.name));
        if !matches!((uts_mode.as_str(), is_on_machine), ("", _) | ("host", true)) {
            config.refuse("uts_mode", "a uts_mode, but for \"host\" with that network_mode");
        }
        self.take_ports(task, config);
        self.take_dns(config, DNS_KEYS);
        self.take_hostname(config, "hostname");
        for entry in config.known_texts("extra_hosts") {
            if let Err(cause) = self.add_host(&entry) {
                config.fail("extra_hosts", cause);
            }
        }
    }

    /// `NAME:ADDRESS`.
    fn add_host(&mut self, entry: &str) -> Result<(), String> {
        let wrong = || format!("the extra host {} must have the form NAME:ADDRESS", quoted(entry));
        let (names, address) = entry.split_once('=').or(entry.split_once(':')).ok_or_else(wrong)?;
        let address = match address.trim() {
            "host-gateway" => &self.assignment.allocation.address,
            address => address.trim_matches(['[', ']']),
        };
        let address: IpAddr = address.parse().map_err(|_| wrong())?;
        for name in names.split_whitespace().map(str::to_ascii_lowercase) {
            Rule::Subdomain.check(&name)?;
            self.hosts.entry(address).or_default().insert(name);
        }
        Ok(())
    }

    fn take_hostname(&mut self, config: &mut Config, key: &str) {
        let name = config.choice(key).to_ascii_lowercase();
        if !name.is_empty() {
            self.share(config, key, "hostname", json!(name));
        }
    }

    fn take_dns(&mut self, config: &mut Config, keys: [&str; 3]) {
        let [mut servers, searches, options] = keys.map(|key| config.known_texts(key));
        for server in servers.iter().filter(|it| it.parse::<IpAddr>().is_err()) {
            config.fail(keys[0], format!("the DNS server {} is no IP address", quoted(server)));
        }
        servers.truncate(MOST_SERVERS);
        let searches = Vec::from_iter(searches.iter().map(|it| it.to_ascii_lowercase()));
        for domain in searches.iter().filter(|it| *it != ".") {
            config.check(keys[1], Rule::Subdomain, domain.strip_suffix('.').unwrap_or(domain));
        }
        if searches.len() > MOST_SEARCHES {
            config.refuse(keys[1], format!("more than {MOST_SEARCHES} search domains"));
        }
        let options = options.iter().flat_map(|it| it.split_whitespace()).map(|option| {
            let (name, value) = option.split_once(':').unzip();
            json!({"name": name.unwrap_or(option), "value": value})
        });
        let fields = [
            ("dnsConfig.nameservers", json!(servers)),
            ("dnsConfig.searches", json!(searches)),
            ("dnsConfig.options", options.collect()),
        ];
        for (key, (field, value)) in
            keys.into_iter().zip(fields).filter(|(_, (_, value))| *value != json!([]))
        {
            self.share(config, key, field, value);
        }
    }

    /// Takes the `network` blocks of the group and its tasks, once the tasks' keys are known.
    pub(super) fn networks(&mut self, main: &Task) {
        let group = self.group;
        for (index, network) in group.networks.iter().enumerate() {
            self.network(format!("Networks[{index}]"), network, main);
        }
        for (at, task) in group.tasks.iter().enumerate() {
            for (index, network) in task.resources.networks.iter().enumerate() {
                self.network(format!("Tasks[{at}].Resources.Networks[{index}]"), network, task);
            }
        }
    }

    fn network(&mut self, path: String, network: &Network, task: &Task) {
        self.refuse_blocks(&format!("{path}."), &network.extra, &["DNS"]);
        if !matches!(network.mode.as_str(), "" | "host" | "bridge") {
            self.refuse(format!("{path}.Mode"), format!("the network mode {}", quoted(&network.mode)));
        }
        let variables = self.variables(task);
        let expand = |text: &str| json!(self.assignment.interpolate(text, &variables));
        let keys = ["Servers", "Searches", "Options"];
        let dns = keys
            .map(|key| (key.into(), network.dns(key).list().iter().map(|it| expand(it.text())).collect()));
        let unknowns = Unknowns { machine: self.is_sample, variables: false };
        let mut dns = Config::new(RUNNER, format!("{path}.DNS"), dns.into(), unknowns);
        let mut own = Config::new(
            RUNNER,
            path,
            BTreeMap::from([("Hostname".into(), expand(&network.hostname))]),
            unknowns,
        );
        self.take_dns(&mut dns, keys);
        self.take_hostname(&mut own, "Hostname");
        for (path, message) in dns.finish().into_iter().chain(own.finish()) {
            self.fail(path, message);
        }
    }

    pub(super) fn settle_hostname(&mut self, containers: &mut [Value]) {
        let Some(asked) = self.shared.get("hostname") else { return };
        let (path, name) = (asked.path.clone(), asked.value.as_str().unwrap_or_default());
        if self.has_machines_network() {
            let profile = &self.assignment.profile;
            let known = [Some(&profile.name), profile.attributes.get("unique.hostname")];
            if !known.into_iter().flatten().any(|it| it == name) {
                self.refuse(path, "a hostname on the machine's network, where a pod has its node's name");
            }
            self.shared.remove("hostname");
        } else if name.contains('.') && name.len() <= LONGEST_HOSTNAME && is_dotted_name(name) {
            let name = name.to_owned();
            self.set_dotted_hostname(path, &name, containers);
        } else if let Err(cause) = Rule::Label.check(name) {
            let cause = if asked.is_confidential { "the hostname is not valid".into() } else { cause };
            self.fail(path, cause);
        }
    }

    /// A pod's own host name has no dots, but a helper may set another for all its containers.
    fn set_dotted_hostname(&mut self, path: String, name: &str, containers: &mut [Value]) {
        if !self.scope.trust.privileged {
            self.fail(path, untrusted("a hostname with dots, which a privileged helper sets,", "privileged"));
        }
        if let Some(shared) = self.shared.get_mut("hostname") {
            shared.value = json!(name.split('.').next());
        }
        let mut helper = self.helper("hostname", &["hostname", name]);
        helper["securityContext"] = json!({"runAsUser": 0, "capabilities": {"add": ["SYS_ADMIN"]}});
        self.preparations.push(helper);
        // The pod's address is not known yet.
        if !self.hosts.values().any(|names| names.contains(name)) {
            self.hosts.entry([127, 0, 1, 1].into()).or_default().insert(name.into());
        }
        for container in containers {
            if container["env"].list().iter().all(|it| it["name"] != "HOSTNAME") {
                push(&mut container["env"], json!({"name": "HOSTNAME", "value": name}));
            }
        }
    }

    /// Adds what follows from the shared fields, which `spec` has already.
    pub(super) fn add_resolution(&self, spec: &mut Value) {
        if self.shared.contains_key("dnsConfig.nameservers") {
            spec["dnsPolicy"] = json!("None");
        } else if self.has_machines_network() {
            spec["dnsPolicy"] = json!("ClusterFirstWithHostNet");
        }
        if !self.hosts.is_empty() {
            let alias =
                |(address, names): (&IpAddr, _)| json!({"ip": address.to_string(), "hostnames": names});
            spec["hostAliases"] = self.hosts.iter().map(alias).collect();
        }
    }
}
