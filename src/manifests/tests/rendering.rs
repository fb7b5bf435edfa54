//! The objects that a spec becomes.

use base64::Engine;
use serde_json::{Value, json};

use super::{Case, MINIMAL, RAW, everything, owner};
use crate::manifests::marks::check_owner;
use crate::manifests::object::Object;
use crate::manifests::service::Exposure;
use crate::model::workload::{DeviceRequest, FilesystemRequest, Owner, ServiceType, Spec, WorkloadType};

fn filesystem(store: &str, provider: &str, mount_point: &str) -> FilesystemRequest {
    FilesystemRequest { provider: provider.into(), ..FilesystemRequest::new(store, 100, mount_point) }
}

#[test]
fn a_workload_is_named_labelled_and_annotated() {
    let mut case = Case::with("kubernetesResources: {pod: {labels: {juju-app: other, tier: a}}}");
    (case.workload.incarnation, case.info.modified_version) = (4, 888);
    case.info.tags = [("team", "red"), ("juju-model-uuid", "f1")].map(|(k, v)| (k.into(), v.into())).into();
    let mut annotations = json!({
        "juju.io/model": "f1", "juju.io/controller": "c1", "juju.io/charm-modified-version": "888",
        "fleetcore/incarnation": "4",
    });
    let template = json!({
        "metadata": {"labels": {"juju-app": "shop", "fleetcore/fleet": "f1", "tier": "a"}, "annotations": annotations},
        "spec": {"containers": [{"name": "web", "image": "web", "ports": [{"containerPort": 80, "protocol": "TCP"}]}]},
    });
    annotations["team"] = json!("red");
    let expected = json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"name": "shop", "labels": {"juju-app": "shop", "fleetcore/fleet": "f1"}, "annotations": annotations},
        "spec": {
            "replicas": 2, "revisionHistoryLimit": 0, "selector": {"matchLabels": {"juju-app": "shop"}},
            "strategy": {"type": "RollingUpdate"}, "template": template,
        },
    });
    assert_eq!(case.object("Deployment", "shop"), expected);
}

#[test]
fn a_containers_environment_files_and_password_become_native() {
    let case = Case::of(Spec::Pod(everything()));
    let pod = case.pod("Deployment");
    let web = &pod["containers"][0];
    let environment = json!([
        {"name": "DEBUG", "value": "true"},
        {"name": "EMPTY", "value": ""},
        {"name": "MEMORY", "valueFrom": {"resourceFieldRef": {"resource": "limits.memory", "containerName": "web", "divisor": "1Mi"}}},
        {"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName", "apiVersion": "v1"}}},
        {"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "shop-login", "key": "password"}}},
        {"name": "VERSION", "value": "1.10"},
    ]);
    assert_eq!(web["env"], environment);
    assert_eq!(web["envFrom"], json!([{"configMapRef": {"name": "shop-settings", "optional": true}}]));
    assert_eq!(web["startupProbe"], json!({"exec": {"command": ["sleep", "1"]}}));
    assert_eq!(
        (&pod["initContainers"][0]["name"], &pod["serviceAccountName"]),
        (&json!("migrate"), &json!("shop"))
    );

    let items = json!([{"key": "shop.conf", "path": "shop.conf", "mode": 0o640}, {"key": "_file-1", "path": "conf.d/extra.conf"}]);
    assert_eq!(
        pod["volumes"][1],
        json!({"name": "site", "configMap": {"name": "shop-site-config", "items": items}})
    );
    assert_eq!(pod["volumes"].list().len(), 5);
    let files = case.object("ConfigMap", "shop-site-config");
    assert_eq!(files["data"], json!({"shop.conf": "listen 8080\n", "_file-1": "gzip on\n"}));

    assert_eq!(pod["imagePullSecrets"], json!([{"name": "shop-web-secret"}]));
    let secret = case.object("Secret", "shop-web-secret");
    let docker =
        base64::engine::general_purpose::STANDARD.decode(secret["data"][".dockerconfigjson"].text()).unwrap();
    let login = json!({"username": "shop", "password": "hunter2", "auth": "c2hvcDpodW50ZXIy"});
    assert_eq!(
        serde_json::from_slice::<Value>(&docker).unwrap(),
        json!({"auths": {"registry.example.com:5000": login}})
    );
}

#[test]
fn filesystems_are_claim_templates_or_claims_or_directories() {
    let mut case = Case::with("");
    case.info.filesystems = [
        ("data", "", "/d/0"),
        ("data", "kubernetes", "/d/1"),
        ("logs", "rootfs", "/l"),
        ("run", "tmpfs", "/r"),
    ]
    .map(|(store, provider, path)| filesystem(store, provider, path))
    .into();
    case.info.filesystems[0].read_only = true;
    case.info.filesystems[0].attributes =
        [("storage-class", "fast"), ("storage-mode", "RWX")].map(|(k, v)| (k.into(), v.into())).into();
    let set = case.object("StatefulSet", "shop");
    let claims = set["spec"]["volumeClaimTemplates"].list();
    assert_eq!(claims.iter().map(Object::name).collect::<Vec<_>>(), ["data-0a1b2c3d", "data-0a1b2c3d-1"]);
    let size = json!({"requests": {"storage": "100Mi"}});
    assert_eq!(
        claims[0]["spec"],
        json!({"accessModes": ["ReadWriteMany"], "storageClassName": "ns-fast", "resources": size})
    );
    assert_eq!(claims[1]["spec"], json!({"accessModes": ["ReadWriteOnce"], "resources": size}));
    assert_eq!(
        (claims[0].label("juju-storage"), set.annotation("juju-app-uuid")),
        (Some("data"), Some("0a1b2c3d"))
    );
    let pod = case.pod("StatefulSet");
    assert_eq!(
        pod["containers"][0]["volumeMounts"][0],
        json!({"name": "data-0a1b2c3d", "mountPath": "/d/0", "readOnly": true})
    );
    let directories = json!([
        {"name": "logs-0a1b2c3d", "emptyDir": {"sizeLimit": "100Mi"}},
        {"name": "run-0a1b2c3d", "emptyDir": {"sizeLimit": "100Mi", "medium": "Memory"}},
    ]);
    assert_eq!(pod["volumes"], directories);

    case.info.deployment.workload_type = Some(WorkloadType::Stateless);
    case.live = Some(json!({"metadata": {"annotations": {"juju-app-uuid": "ffffffff"}}}));
    assert_eq!(case.pod("Deployment")["volumes"][0]["persistentVolumeClaim"]["claimName"], "data-ffffffff");
    assert_eq!(case.object("PersistentVolumeClaim", "data-ffffffff")["spec"], claims[0]["spec"]);
    case.info.filesystems[3].mount_point = "/l".into();
    assert_eq!(case.refusal(), "the store \"run\": its mount point \"/l\" is empty or already in use");
}

#[test]
fn an_existing_stateful_set_wins_and_keeps_what_cannot_change() {
    let mut case = Case::with("service: {scalePolicy: serial}");
    case.info.deployment.workload_type = Some(WorkloadType::Stateful);
    let live = case.object("StatefulSet", "shop");
    assert_eq!(
        (live["spec"]["podManagementPolicy"].text(), live["spec"]["serviceName"].text()),
        ("OrderedReady", "shop-endpoints")
    );
    let headless = json!({"type": "ClusterIP", "clusterIP": "None", "publishNotReadyAddresses": true, "selector": {"juju-app": "shop"}});
    assert_eq!(case.object("Service", "shop-endpoints")["spec"], headless);

    let later = Case { live: Some(live), ..Case::with("") };
    assert_eq!(later.object("StatefulSet", "shop")["spec"]["podManagementPolicy"], "OrderedReady");
}

#[test]
fn each_kind_takes_only_its_own_policies() {
    use WorkloadType::{Daemon, Stateful, Stateless};
    let rolling =
        |limit: &str| format!("updateStrategy: {{type: RollingUpdate, rollingUpdate: {{{limit}: 1}}}}");
    for (policy, allowed) in [
        ("scalePolicy: parallel".into(), &[Stateful][..]),
        ("updateStrategy: {type: Recreate}".into(), &[Stateless]),
        ("updateStrategy: {type: OnDelete}".into(), &[Stateful, Daemon]),
        (rolling("partition"), &[Stateful]),
        (rolling("maxSurge"), &[Stateless]),
        (rolling("maxUnavailable"), &[Stateless, Daemon]),
    ] {
        for kind in [Stateless, Stateful, Daemon] {
            let mut case = Case::with(&format!("service: {{{policy}}}"));
            case.info.deployment.workload_type = Some(kind);
            assert_eq!(case.render().is_ok(), allowed.contains(&kind), "{policy} for {kind}");
        }
    }
}

#[test]
fn the_service_has_every_port_and_follows_the_settings() {
    let mut case = Case::with(
        "  - {name: b, image: b, ports: [{containerPort: 80}, {name: dns, containerPort: 53, protocol: UDP}]}",
    );
    case.workload.config = serde_json::from_value(json!({
        "kubernetes-service-type": "LoadBalancer", "kubernetes-service-target-port": 8080,
        "kubernetes-service-external-ips": ["10.0.0.1"], "kubernetes-service-loadbalancer-ip": "10.0.0.2",
        "kubernetes-service-loadbalancer-sourceranges": "10.0.0.0/8,11.0.0.0/8",
        "kubernetes-service-annotations": "a=1 b=x=y", "kubernetes-service-externalname": "",
    }))
    .unwrap();
    let expected = json!({
        "type": "LoadBalancer", "selector": {"juju-app": "shop"}, "externalIPs": ["10.0.0.1"],
        "loadBalancerIP": "10.0.0.2", "loadBalancerSourceRanges": ["10.0.0.0/8", "11.0.0.0/8"],
        "ports": [
            {"name": "tcp-80", "port": 80, "targetPort": 8080, "protocol": "TCP"},
            {"name": "dns", "port": 53, "targetPort": 53, "protocol": "UDP"},
        ],
    });
    let service = case.object("Service", "shop");
    assert_eq!((&service["spec"], service.annotation("b")), (&expected, Some("x=y")));
    case.workload.config.insert("kubernetes-service-type".into(), json!("external"));
    assert_eq!(
        case.refusal(),
        "the setting kubernetes-service-externalname must be set for an external service"
    );

    let portless = MINIMAL.replace("[{containerPort: 80}]", "[]");
    let mut case = Case::of(Spec::Pod(portless.clone()));
    assert_eq!(case.refusal(), "ports are required for kubernetes service \"shop\"");
    case.info.deployment.service_type = ServiceType::Omit;
    assert_eq!(case.object("Service", "shop"), Value::Null);
    assert_eq!(
        Case::of(Spec::Pod(portless + "omitServiceFrontend: true")).object("Service", "shop"),
        Value::Null
    );
}

#[test]
fn the_ingress_class_is_the_settings_or_the_clusters_or_nginx() {
    let service = Case::with("").object("Service", "shop");
    let ingress = |mut settings: Value, classes: &[Value]| {
        settings["juju-external-hostname"] = json!("shop.example.com");
        Exposure::read(&owner(), "shop", &serde_json::from_value(settings).unwrap())?
            .ingress(&service, classes)
    };
    let default = [
        json!({"metadata": {"name": "edge", "annotations": {"ingressclass.kubernetes.io/is-default-class": "true"}}}),
    ];
    let plain = ingress(json!({}), &[]).unwrap();
    assert_eq!(
        (
            plain["spec"]["ingressClassName"].text(),
            plain["spec"]["rules"][0]["http"]["paths"][0]["path"].text()
        ),
        ("nginx", "/")
    );
    assert_eq!(plain.annotation("kubernetes.io/ingress.allow-http"), Some("false"));
    assert_eq!(ingress(json!({}), &default).unwrap()["spec"]["ingressClassName"], "edge");
    let chosen = ingress(
        json!({"kubernetes-ingress-class": "own", "kubernetes-ingress-ssl-redirect": true}),
        &default,
    )
    .unwrap();
    assert_eq!(
        (chosen["spec"]["ingressClassName"].text(), chosen.annotation("ingress.kubernetes.io/ssl-redirect")),
        ("own", Some("true"))
    );
    let refusal = ingress(json!({"kubernetes-ingress-allow-http": "perhaps"}), &[]).unwrap_err();
    assert_eq!(refusal, "the setting kubernetes-ingress-allow-http must be true or false");
}

#[test]
fn constraints_become_limits_selectors_and_affinities() {
    let mut case = Case::with("  - {name: first, image: b, init: true}");
    let tags = "disk=ssd|nvme,^spot=yes,pod.app=db,pod.topology-key=rack,^anti-pod.tier=a";
    case.info.constraints =
        format!("mem=64G cpu-power=500 arch=ppc64el zones=a,b tags={tags}").parse().unwrap();
    let pod = case.pod("Deployment");
    for list in ["containers", "initContainers"] {
        assert_eq!(pod[list][0]["resources"], json!({"limits": {"memory": "65536Mi", "cpu": "500m"}}));
    }
    assert_eq!(pod["nodeSelector"], json!({"kubernetes.io/arch": "ppc64le"}));
    let is = |key, operator, values: &[&str]| json!({"key": key, "operator": operator, "values": values});
    let required = |kind: &str| &pod["affinity"][kind]["requiredDuringSchedulingIgnoredDuringExecution"];
    let nodes = [
        is("spot", "NotIn", &["yes"]),
        is("disk", "In", &["ssd", "nvme"]),
        is("topology.kubernetes.io/zone", "In", &["a", "b"]),
    ];
    assert_eq!(*required("nodeAffinity"), json!({"nodeSelectorTerms": [{"matchExpressions": nodes}]}));
    let term = |expression, topology| json!([{"labelSelector": {"matchExpressions": [expression]}, "topologyKey": topology}]);
    assert_eq!(*required("podAffinity"), term(is("app", "In", &["db"]), "rack"));
    assert_eq!(*required("podAntiAffinity"), term(is("tier", "NotIn", &["a"]), "kubernetes.io/hostname"));
    case.info.constraints = "tags=ssd".parse().unwrap();
    assert_eq!(case.refusal(), "the constraint's tag \"ssd\": expected key=value");
}

#[test]
fn devices_are_requested_and_must_agree_on_the_node() {
    let gpu = |kind: &str, model: &str| DeviceRequest {
        attributes: [("gpu".into(), model.into())].into(),
        ..DeviceRequest::new(kind, 3)
    };
    let mut case = Case::with("");
    case.info.devices = vec![gpu("nvidia.com/gpu", "p100")];
    let (pod, count) = (case.pod("Deployment"), json!({"nvidia.com/gpu": "3"}));
    assert_eq!(pod["containers"][0]["resources"], json!({"requests": count, "limits": count}));
    assert_eq!(pod["nodeSelector"], json!({"accelerator": "p100"}));
    case.info.devices.push(gpu("amd.com/gpu", "mi50"));
    assert!(case.refusal().starts_with("the devices ask for two kinds of gpu, \"p100\" and \"mi50\""));
}

#[test]
fn only_a_dollar_that_the_kubelet_would_change_is_doubled() {
    let probe = "{exec: {command: ['$(A)']}}";
    let case = Case::with(&format!(
        "    command: ['$$', '$$$(A)', '$é', '$A ${{A}} $']\n    kubernetes: {{livenessProbe: {probe}, startupProbe: {probe}}}"
    ));
    let web = case.pod("Deployment")["containers"][0].take();
    assert_eq!(web["command"], json!(["$$$", "$$$$$$(A)", "$$é", "$A ${A} $"]));
    assert!(["livenessProbe", "startupProbe"].iter().all(|key| web[key]["exec"]["command"][0] == "$$(A)"));
}

#[test]
fn a_deployment_is_recreated_by_default_if_its_pods_cannot_share_a_claim() {
    for (mode, strategy) in [("RWO", "Recreate"), ("RWOP", "Recreate"), ("RWX", "RollingUpdate")] {
        let (mut case, mut data) = (Case::with(""), FilesystemRequest::new("data", 10, "/data"));
        data.attributes.insert("storage-mode".into(), mode.into());
        case.info.filesystems = vec![data];
        assert_eq!(case.object("StatefulSet", "shop")["spec"]["updateStrategy"]["type"], "RollingUpdate");
        case.info.deployment.workload_type = Some(WorkloadType::Stateless);
        assert_eq!(case.object("Deployment", "shop")["spec"]["strategy"], json!({"type": strategy}));
    }
}

#[test]
fn a_raw_spec_gets_our_marks_and_nothing_else() {
    let mut case = Case::of(Spec::Raw(RAW.into()));
    case.info.constraints = "mem=1G".parse().unwrap();
    let objects = case.render().unwrap();
    assert!(objects.iter().all(|it| it.label("juju-app") == Some("shop") && it.meta("namespace").is_empty()));
    let spec = &objects.last().unwrap()["spec"];
    assert_eq!((&spec["replicas"], spec["template"].label("fleetcore/fleet")), (&Value::Null, Some("f1")));
    assert_eq!(
        spec["template"]["spec"]["containers"][0]["resources"],
        json!({"limits": {"cpu": "0.5", "memory": "64Mi"}})
    );
    case.info.deployment.workload_type = Some(WorkloadType::Stateful);
    assert_eq!(case.refusal(), "empty \"statefulsets\" resource definition not valid");
}

#[test]
fn an_owner_that_labels_cannot_express_is_refused() {
    assert_eq!((check_owner(&owner()), check_owner(&Owner::new("f1"))), (Ok(()), Ok(())));
    assert!(check_owner(&Owner::new("")).is_err() && check_owner(&Owner::new("a,b=c")).is_err());
    let mut confused = owner();
    confused.naming.fleet_label = "juju-app".into();
    assert_eq!(check_owner(&confused).unwrap_err(), "the naming uses \"juju-app\" for two things");
}
