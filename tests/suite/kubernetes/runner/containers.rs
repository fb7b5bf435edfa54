//! Docker's keys, volumes and networks, as the cluster takes them and as a container sees them.

use fleetcore::{Allocation, CheckStatus, Trust};
use serde_json::{Value, json};

use super::rig::{Cluster, read, typed};
use crate::kubernetes::plane::eventually;

pub(super) const AT_ONCE: &str = "update { min_healthy_time = \"0s\" }\n";

pub(super) fn trusting() -> Option<Cluster> {
    let mut cluster = Cluster::new()?;
    cluster.settings.trust = Trust::all();
    cluster.settings.helper_image = "localhost/web:1".into();
    Some(cluster)
}

/// The volume that the pod's first container has at `target`, with the mount's own fields.
pub(super) fn mounted(pod: &Value, target: &str) -> Value {
    let find = |list: &Value, key: &str, value: &Value| {
        let found = list.as_array().unwrap().iter().find(|it| it[key] == *value);
        found.unwrap_or_else(|| panic!("no {value} in {list}")).as_object().unwrap().clone()
    };
    let mut mount = find(&pod["spec"]["containers"][0]["volumeMounts"], "mountPath", &json!(target));
    mount.extend(find(&pod["spec"]["volumes"], "name", &mount["name"]));
    mount.retain(|key, _| !matches!(key.as_str(), "name" | "mountPath"));
    mount.into()
}

/// Expects the task `app` to print these lines, where there is a real node to run it.
pub(super) fn expect_output(cluster: &Cluster, allocation: &Allocation, lines: &[&str]) {
    let (pod, mut said) = (cluster.pod_name(allocation.id), String::new());
    if cluster.plane.has_real_node() {
        eventually("it has said all", || {
            said = cluster.plane.try_kubectl(&["logs", &pod, "--container=app"], "").unwrap_or_default();
            said.contains("the end")
        });
        assert_eq!(Vec::from_iter(said.lines()), [lines, &["the end"]].concat());
    }
}

/// The task `app`, which runs `script` and then waits. It has `config` in its config, and `more` in its block.
pub(super) fn app(script: &str, config: &str, more: &str) -> String {
    format!(
        r#"task "app" {{
          driver = "docker"
          config {{
            image      = "localhost/web:1"
            entrypoint = ["sh", "-c", {:?}]
            {config}
          }}
          {more}
        }}"#,
        format!("trap exit TERM; {script}; echo the end; sleep 9999 & wait")
    )
}

#[test]
fn the_cluster_takes_each_of_dockers_keys_on_the_node_that_has_the_volume_and_the_network() {
    let Some(cluster) = trusting() else { return };
    let node = cluster.node("b");
    let offers = ["volume.fleetcore/media=/srv/media:ro", "network.fleetcore/private=198.51.100.2"];
    cluster.plane.kubectl(&["annotate", "node", &node, offers[0], offers[1]]);
    let fleet = cluster.open("store");
    let live = fleet.roll_out(&read(include_str!("../../../jobs/docker.nomad.hcl"))).remove(0);
    assert_eq!(live.machine.as_str(), node);
    assert_eq!(Vec::from_iter(live.checks.iter().map(|it| it.status)), [CheckStatus::Passing; 3]);

    let (pod, port) = (cluster.pod(live.id), live.port("http").unwrap());
    let host = |path: &str| json!({"path": path, "type": ""});
    let (own, memory) = (json!({}), |size| json!({"emptyDir": {"medium": "Memory", "sizeLimit": size}}));
    for (target, expected) in [
        ("/etc/app.conf", json!({"emptyDir": own, "subPath": "app/app.conf", "readOnly": true})),
        ("/etc/tls", json!({"emptyDir": {"medium": "Memory"}, "subPath": "app/tls"})),
        ("/shared", json!({"emptyDir": own, "subPath": "data"})),
        ("/state", json!({"emptyDir": own, "subPath": "app.task/state"})),
        ("/host", json!({"hostPath": host("/"), "readOnly": true, "mountPropagation": "HostToContainer"})),
        ("/zone", json!({"hostPath": host("/srv/zone-b")})),
        ("/media", json!({"hostPath": host("/srv/media"), "readOnly": true})),
        ("/dev/video", json!({"hostPath": host("/dev/video0")})),
        ("/run", memory("1M")),
        ("/dev/shm", memory("268435456")),
    ] {
        assert_eq!(mounted(&pod, target), expected, "{target}");
    }
    let named = mounted(&pod, "/cache")["hostPath"]["path"].take();
    assert!(named.as_str().unwrap().ends_with("/volumes/default/cache"), "{named}");

    let opened = json!({"containerPort": 80, "hostPort": port, "hostIP": "198.51.100.2", "protocol": "UDP"});
    let dns = json!({
        "nameservers": ["192.0.2.2", "192.0.2.53", "192.0.2.54"],
        "searches": ["example.test"],
        "options": [{"name": "ndots", "value": "2"}, {"name": "edns0"}],
    });
    let security = json!({
        "runAsUser": 65534,
        "privileged": true,
        "capabilities": {"add": ["NET_ADMIN"]},
        "appArmorProfile": {"type": "Unconfined"},
    });
    for (path, expected) in [
        ("/hostname", json!("media")),
        ("/dnsPolicy", json!("None")),
        ("/dnsConfig", dns),
        (
            "/hostAliases",
            json!([{"ip": "192.0.2.2", "hostnames": ["gateway"]}, {"ip": "::1", "hostnames": ["db.test"]}]),
        ),
        ("/initContainers/0/command", json!(["sysctl", "-w", "net.core.somaxconn=4096"])),
        ("/hostIPC", json!(true)),
        ("/shareProcessNamespace", json!(true)),
        (
            "/securityContext",
            json!({"supplementalGroups": [44], "sysctls": [{"name": "net.ipv4.tcp_syncookies", "value": "1"}]}),
        ),
        ("/containers/0/image", json!("registry.test/media:1")),
        ("/containers/0/ports/1", opened),
        ("/containers/0/securityContext", security),
        ("/containers/0/resources/limits/memory", json!("512Mi")),
        ("/containers/0/tty", json!(true)),
        ("/containers/0/stdin", json!(true)),
        ("/containers/1/readinessProbe/tcpSocket", json!({"port": 80})),
        ("/containers/2/readinessProbe/tcpSocket", json!({"host": "db.test", "port": 5432})),
    ] {
        assert_eq!(pod["spec"].pointer(path), Some(&expected), "{path}");
    }
    let annotations = &pod["metadata"]["annotations"];
    assert_eq!(annotations["team"], "video");
    assert_eq!(annotations["labels.fleetcore/app"], r#"{"fleetcore/name":"other"}"#);
    // The default name, a name that is no DNS label, and none for the service that is elsewhere.
    let services: Value = serde_json::from_str(annotations["fleetcore/services"].as_str().unwrap()).unwrap();
    let names = Vec::from_iter(services.as_object().unwrap().keys());
    assert!(
        matches!(names[..], [a, b] if a == "media-server-app" && b.starts_with("media-ui-")),
        "{names:?}"
    );
    cluster.await_endpoints(names[1], &[live]);

    let secret = format!("secret/{}", pod["spec"]["imagePullSecrets"][0]["name"].as_str().unwrap());
    let template = r#"--output=go-template={{index .data ".dockerconfigjson" | base64decode}}"#;
    eventually("it has its pull secret", || !cluster.plane.get(&secret).is_null());
    let logins: Value = serde_json::from_str(&cluster.plane.kubectl(&["get", &secret, template])).unwrap();
    assert_eq!(logins["auths"]["registry.test"]["password"], "open sesame");
    assert!(!pod.to_string().contains("sesame"));
}

#[test]
fn tasks_may_repeat_the_labels_of_their_own_ports() {
    let Some(cluster) = Cluster::new() else { return };
    let task = |name: &str, to: u16| {
        format!(
            r#"task "{name}" {{
              driver = "docker"
              config {{
                image = "work:1"
                port_map {{ http = {to} }}
              }}
              resources {{
                network {{
                  port "http" {{}}
                }}
              }}
              service {{
                name = "{name}"
                port = "http"
              }}
            }}
            "#
        )
    };
    let job = typed("service", "", &format!("{AT_ONCE}{}{}", task("a", 80), task("b", 81)));
    let live = cluster.open("store").roll_out(&job).remove(0);
    let containers = cluster.pod(live.id)["spec"]["containers"].take();
    for (at, name, to) in [(0, "a", 80), (1, "b", 81)] {
        let opened =
            json!({"name": name, "containerPort": to, "hostPort": live.ports[at].value, "protocol": "TCP"});
        assert_eq!(containers[0]["ports"][2 * at], opened);
        let variable = json!({"name": "NOMAD_PORT_http", "value": to.to_string()});
        assert!(containers[at]["env"].as_array().unwrap().contains(&variable));
    }
}

/// These run on the stand-in, and under `make test-node` on a real node, where they read what the tasks see.
mod on_node {
    use fleetcore::{ClientStatus, Dispatch, HostVolume};

    use super::*;
    use crate::kubernetes::plane::fetch;

    fn expect_page(cluster: &Cluster, allocation: &Allocation, page: &str) {
        let address = format!("{}:{}", allocation.address, allocation.port("http").unwrap());
        if cluster.plane.has_real_node() {
            eventually("it answers on its node", || fetch(&address).is_ok_and(|it| it == page));
        }
    }

    #[test]
    fn a_task_has_its_mounts_names_capabilities_and_port_and_its_data_survives_an_update() {
        let Some(mut cluster) = trusting() else { return };
        let outside = format!("/tmp/{}", cluster.plane.namespace);
        cluster.settings.volumes.insert("offered".into(), HostVolume::new(&outside));
        let script = "trap 'echo interrupted >/offered/last; exit' INT; httpd -h /named; \
            cat /etc/app.conf; echo 2>/dev/null >/etc/app.conf || echo read-only; \
            for d in /alloc/data /local /offered /named /scratch; do echo -n $VERSION >>$d/runs; done; \
            echo $(cat /shared/runs) $(cat /own/runs) $(cat /bound/runs) $(cat /named/runs) $(cat /scratch/runs); \
            cat /offered/last 2>/dev/null; stat -fc %T /scratch; grep nameserver /etc/resolv.conf; \
            grep db.test /etc/hosts; hostname; grep CapEff /proc/self/status; echo $NOMAD_PORT_http; \
            cat /proc/sys/net/core/somaxconn";
        let config = format!(
            r#"volumes = [
              "local/app.conf:/etc/app.conf:ro",
              "${{NOMAD_ALLOC_DIR}}/data:/shared",
              "${{NOMAD_TASK_DIR}}:/own",
            ]
            mounts = [
              {{ type = "bind", source = "{outside}", target = "/bound" }},
              {{ type = "tmpfs", target = "/scratch" }},
              {{ source = "{}", target = "/www" }},
              {{ source = "{0}", target = "/named" }},
            ]
            dns_servers = ["192.0.2.53"]
            extra_hosts = ["db.test:192.0.2.9"]
            hostname    = "inside"
            sysctl      = {{ "net.core.somaxconn" = 77 }}
            cap_add     = ["net_admin"]
            port_map {{ http = 80 }}"#,
            cluster.plane.namespace
        );
        let job = |version: u32| {
            let more = format!(
                r#"kill_signal  = "SIGINT"
                kill_timeout = "60s"
                env {{ VERSION = {version} }}
                template {{
                  destination = "local/app.conf"
                  data        = "version {version}\n"
                  once        = true
                }}
                volume_mount {{
                  volume      = "it"
                  destination = "/offered"
                }}
                resources {{
                  network {{
                    port "http" {{}}
                  }}
                }}"#
            );
            let group = "ephemeral_disk { sticky = true }\n volume \"it\" { source = \"offered\" }\n";
            typed("service", "", &format!("{AT_ONCE}{group}{}", app(script, &config, &more)))
        };
        // The runtime's own capabilities are a80425fb, and this one is bit 12.
        let rest = [
            "tmpfs",
            "nameserver 192.0.2.53",
            "192.0.2.9\tdb.test",
            "inside",
            "CapEff:\t00000000a80435fb",
            "80",
            "77",
        ];
        let fleet = cluster.open("store");
        let first = fleet.roll_out(&job(1)).remove(0);
        expect_output(&cluster, &first, &[&["version 1", "read-only", "1 1 1 1 1"][..], &rest].concat());
        // The named volume began with the image's page.
        expect_page(&cluster, &first, "1");
        let disk = mounted(&cluster.pod(first.id), "/alloc");

        let second = fleet.roll_out(&job(2)).remove(0);
        let kept = ["version 2", "read-only", "12 12 12 12 2", "interrupted"];
        expect_output(&cluster, &second, &[&kept[..], &rest].concat());
        assert!(second.id != first.id && second.machine == first.machine);
        assert!(disk["hostPath"].is_object() && mounted(&cluster.pod(second.id), "/alloc") == disk, "{disk}");
    }

    #[test]
    fn a_privileged_task_on_the_machines_network_passes_two_checks() {
        let Some(cluster) = trusting() else { return };
        let script = "httpd -p $NOMAD_PORT_http -h /www; hostname; ip -o -4 address show eth0 | grep -o 192.0.2.2/24; \
            mount -t tmpfs none /tmp && echo mounted";
        let check = |kind| format!("check {{\n {kind}\n interval = \"5s\"\n timeout = \"20s\"\n }}");
        let (tcp, http) = (check("type = \"tcp\""), check("type = \"http\"\n path = \"/\""));
        let service =
            |name, check| format!("service {{\n name = \"{name}\"\n port = \"http\"\n {check}\n }}\n");
        let task = app(script, "network_mode = \"host\"\n privileged = true", "");
        let group = format!(
            "{AT_ONCE}network {{\n port \"http\" {{}}\n }}\n{}{}{task}",
            service("a", tcp),
            service("b", http)
        );
        let live = cluster.open("store").roll_out(&typed("service", "", &group)).remove(0);
        assert_eq!(Vec::from_iter(live.checks.iter().map(|it| it.status)), [CheckStatus::Passing; 2]);
        assert_eq!(cluster.pod(live.id)["spec"]["hostNetwork"], true);
        expect_output(&cluster, &live, &["node-1", "192.0.2.2/24", "mounted"]);
        expect_page(&cluster, &live, "1");
    }

    #[test]
    fn a_task_has_a_hostname_with_dots_a_labelled_path_and_both_kinds_of_sysctl() {
        let Some(cluster) = trusting() else { return };
        let script = "hostname; echo $HOSTNAME; grep 127.0.1.1 /etc/hosts; cd /proc/sys/net; \
            cat core/somaxconn ipv4/ip_unprivileged_port_start";
        let config = r#"hostname = "db.shop.test"
            volumes = ["/tmp:/shared:z"]
            sysctl = { "net.core.somaxconn" = 78, "net.ipv4.ip_unprivileged_port_start" = 79 }"#;
        let job = typed("service", "", &format!("{AT_ONCE}{}", app(script, config, "")));
        let live = cluster.open("store").roll_out(&job).remove(0);
        assert_eq!(cluster.pod(live.id)["spec"]["hostname"], "db");
        let security = cluster.pod(live.id)["spec"]["containers"][0]["securityContext"].take();
        assert_eq!(security["seLinuxOptions"], json!({"type": "spc_t"}));
        expect_output(
            &cluster,
            &live,
            &["db.shop.test", "db.shop.test", "127.0.1.1\tdb.shop.test", "78", "79"],
        );
    }

    #[test]
    fn a_dispatched_task_that_is_not_root_reads_its_payload() {
        let Some(cluster) = Cluster::new() else { return };
        let task = app(
            "cat /local/in/put /input/put /payload; id -u",
            r#"volumes = ["local/in:/input", "local/in/put:/payload"]"#,
            "user = \"nobody\"\n dispatch_payload { file = \"in/put\" }",
        );
        let fleet = cluster.open("store");
        fleet.jobs().submit(typed("batch", "parameterized {}", &task)).unwrap();
        fleet.jobs().dispatch("work", Dispatch::default().payload("é $(HOME)\n".as_bytes())).unwrap();
        eventually("it runs", || fleet.live().iter().any(|it| it.status == ClientStatus::Running));
        let live = fleet.live().remove(0);
        assert!(mounted(&cluster.pod(live.id), "/payload")["downwardAPI"].is_object());
        expect_output(&cluster, &live, &["é $(HOME)", "é $(HOME)", "é $(HOME)", "65534"]);
    }
}

#[test]
fn a_podman_task_is_placed_and_its_template_sees_its_mapped_port() {
    let Some(cluster) = trusting() else { return };
    let task = r#"task "app" {
        driver = "podman"
        config {
            image = "docker://web:1"
            port_map { http = 8080 }
        }
        resources {
            network {
                port "http" {}
            }
        }
        template {
            destination = "local/ports"
            data        = "{{ env `NOMAD_PORT_http` }} {{ env `NOMAD_HOST_PORT_http` }}"
        }
    }"#;
    let fleet = cluster.open("store");
    fleet.jobs().submit(typed("service", "", task)).unwrap();
    cluster.await_images(&["web:1"]);
    let live = fleet.live().remove(0);
    let rendering = fleet.allocations().render(live.id, fleetcore::RenderRequest::new("app")).unwrap();
    assert_eq!(rendering.files[0].text, format!("8080 {}", live.port("http").unwrap()));
}

#[test]
fn a_pull_that_outlasts_its_image_pull_timeout_fails_the_allocation() {
    let Some(cluster) = trusting() else { return };
    let task = "task \"app\" {\n driver = \"docker\"\n config {\n image = \"web:1\"\n image_pull_timeout = \"1s\"\n }\n }";
    let fleet = cluster.open("store");
    let id = fleet.roll_out(&typed("service", "", &format!("{AT_ONCE}{task}")))[0].id;
    let pod = cluster.pod(id)["metadata"].take();
    let state = json!({"waiting": {"reason": "ContainerCreating"}});
    let patch = json!([{"op": "replace", "path": "/status/containerStatuses/0/state", "value": state}]);
    let (name, patch) = (cluster.pod_name(id), patch.to_string());
    cluster.plane.kubectl(&["patch", "pod", &name, "--subresource=status", "--type=json", "-p", &patch]);
    let subject = json!({
        "kind": "Pod", "name": name, "namespace": pod["namespace"], "uid": pod["uid"],
        "fieldPath": "spec.containers{app}",
    });
    let event = json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"name": "pull"}, "involvedObject": subject,
        "reason": "Pulling", "lastTimestamp": pod["creationTimestamp"],
    });
    // Those say that the image has been pulled.
    cluster.plane.kubectl(&["delete", "events", "--all"]);
    cluster.plane.create(&event.to_string());
    eventually("it fails", || fleet.allocation(id).status == fleetcore::ClientStatus::Failed);
    assert_eq!(fleet.allocation(id).message, "task \"app\" cannot start: its image was not pulled within 1s");
}
