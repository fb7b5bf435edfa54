//! What the API server makes of the objects that we generate, and whose objects we touch.

use fleetcore::workload::{
    Config, FilesystemRequest, Owner, ProvisioningInfo, ServiceType, Spec, Workload, WorkloadType,
};
use fleetcore::{Cluster, PortError};
use serde_json::{Value, json};

use super::fleet::{Fleet, Unhurried, info, shop, spec};
use super::plane::Plane;

const KINDS: &str = "deployments,statefulsets,services,ingresses,configmaps,secrets,serviceaccounts,roles,\
    rolebindings,clusterroles,clusterrolebindings,crds,mutatingwebhookconfigurations,\
    validatingwebhookconfigurations,poddisruptionbudgets";

fn group(plane: &Plane) -> String {
    format!("{}.example.com", plane.namespace)
}

fn everything(plane: &Plane) -> Workload {
    shop(1, include_str!("specs/everything.yaml").replace("GROUP", &group(plane)))
}

/// The fleet's objects, with `NS` for the namespace in their names.
fn owned(plane: &Plane) -> Vec<String> {
    let names = plane.names(KINDS, &format!("fleetcore/fleet={}", plane.namespace));
    names.iter().map(|name| name.replace(&plane.namespace, "NS")).collect()
}

fn config(settings: Value) -> Config {
    serde_json::from_value(settings).unwrap()
}

#[test]
fn every_kind_of_object_is_accepted_and_goes_when_the_spec_drops_it() {
    let Some(plane) = Plane::shared() else { return };
    let fleet = Fleet::on(&plane);
    let first = fleet.deploy(&everything(&plane));
    assert_eq!(first.pods[0].ports, ["8080/TCP", "5353/UDP"]);
    let expected = "clusterrole/NS-health clusterrolebinding/NS-health configmap/shop-settings \
        configmap/shop-site-config customresourcedefinition/baskets.NS.example.com deployment/shop \
        ingress/shop-admin mutatingwebhookconfiguration/NS-defaults role/backup role/shop rolebinding/backup \
        rolebinding/shop secret/shop-login secret/shop-web-secret service/shop service/shop-admin \
        serviceaccount/backup serviceaccount/shop validatingwebhookconfiguration/NS-checks";
    assert_eq!(owned(&plane).join(" "), expected);
    assert_eq!(plane.get(&format!("baskets.{}/first", group(&plane)))["size"], 2);
    assert_eq!(
        plane.get("secret/shop-login")["data"],
        json!({"user": "c2hvcA==", "password": "aHVudGVyMg=="})
    );
    let account = format!("--as=system:serviceaccount:{}:shop", plane.namespace);
    assert_eq!(plane.kubectl(&["auth", "can-i", "list", "pods", &account]), "yes\n");

    assert_eq!(fleet.deploy(&everything(&plane)).pods, first.pods, "ensuring again replaced the pods");
    fleet.ensure(&shop(1, spec("web:1") + "service: {updateStrategy: {type: Recreate}}")).unwrap();
    assert_eq!(owned(&plane), ["deployment/shop", "service/shop"]);
    assert_eq!(plane.get("deployment/shop")["spec"]["strategy"], json!({"type": "Recreate"}));
    fleet.ensure(&shop(1, spec("web:1"))).unwrap();
    assert_eq!(plane.get("deployment/shop")["spec"]["strategy"]["type"], "RollingUpdate");
}

#[test]
fn deletion_keeps_a_definition_that_others_have_objects_of() {
    let Some(plane) = Plane::shared() else { return };
    let (fleet, group) = (Fleet::on(&plane), group(&plane));
    fleet.ensure(&everything(&plane)).unwrap();
    plane.create(&format!("apiVersion: {group}/v1\nkind: Basket\nmetadata: {{name: theirs}}"));
    fleet.remove("shop");
    assert_eq!(owned(&plane), ["customresourcedefinition/baskets.NS.example.com"]);
    assert_eq!(plane.names(&format!("baskets.{group}"), ""), ["basket/theirs"]);
}

#[test]
fn a_raw_spec_is_applied_as_it_is_written() {
    let Some(plane) = Plane::shared() else { return };
    let (fleet, raw) = (Fleet::on(&plane), include_str!("specs/raw.yaml"));
    let workload =
        |scale, text: &str| Workload::new("shop", scale, ProvisioningInfo::new(Spec::Raw(text.into())));
    fleet.ensure(&workload(5, raw)).unwrap();
    fleet.until(|seen| super::fleet::runs(seen, 1));
    assert_eq!(owned(&plane), ["deployment/front", "poddisruptionbudget/front", "secret/front"]);
    assert_eq!(plane.get("secret/front")["data"], json!({"pin": "MDEyMw=="}));
    fleet.deploy(&workload(0, raw));
    fleet.deploy(&workload(1, raw));

    let misspelt = fleet.ensure(&workload(1, &raw.replace("minAvailable", "minimum")));
    assert!(
        matches!(&misspelt, Err(PortError::Rejected(cause)) if cause.contains(".spec.minimum")),
        "{misspelt:?}"
    );
    fleet.remove("shop");
    assert_eq!(owned(&plane), [""; 0]);
}

#[test]
fn services_of_every_type_report_their_addresses() {
    let Some(plane) = Plane::shared() else { return };
    let (fleet, mut workload) = (Fleet::on(&plane), shop(1, spec("web:1")));
    let has_configured_address = |workload: &Workload| {
        fleet.ensure(workload).unwrap();
        let wanted = workload.config.values().next().unwrap().as_str().unwrap();
        fleet.until(|seen| seen.service.as_ref().is_some_and(|it| it.addresses == [wanted]));
    };
    info(&mut workload).deployment.service_type = ServiceType::LoadBalancer;
    workload.config = config(json!({
        "kubernetes-service-loadbalancer-ip": "192.0.2.1",
        "kubernetes-service-loadbalancer-sourceranges": "10.0.0.0/8, 192.0.2.0/24",
    }));
    assert_eq!(plane.get("service/shop"), Value::Null);
    // The stand-in, like many clouds, gives a load balancer another address than it asks for.
    fleet.ensure(&workload).unwrap();
    let balanced = fleet.until(|seen| seen.service.as_ref().is_some_and(|it| !it.addresses.is_empty()));
    let assigned = plane.get("service/shop")["status"]["loadBalancer"]["ingress"][0]["ip"].take();
    assert_eq!(json!(balanced.service.unwrap().addresses), json!([assigned]));
    workload.config = config(
        json!({"kubernetes-service-external-ips": "192.0.2.2", "kubernetes-service-type": "NodePort"}),
    );
    has_configured_address(&workload);
    info(&mut workload).deployment.service_type = ServiceType::External;
    workload.config = config(json!({"kubernetes-service-externalname": "shop.example.com"}));
    has_configured_address(&workload);
    info(&mut workload).deployment.service_type = ServiceType::Omit;
    fleet.ensure(&workload).unwrap();
    fleet.until(|seen| seen.service.is_none());
}

#[test]
fn exposing_routes_a_host_name_until_it_is_undone() {
    let Some(plane) = Plane::shared() else { return };
    let fleet = Fleet::on(&plane);
    let settings = config(json!({"external-hostname": "shop.example.com", "application-path": "till"}));
    let expose = |settings: &Config| fleet.cluster.expose(&Unhurried, "shop", settings);
    assert_eq!(expose(&settings), Err(PortError::Failed("there is no service \"shop\" to expose".into())));
    fleet.ensure(&shop(1, spec("web:1"))).unwrap();
    assert_eq!(expose(&Config::new()), Err(PortError::Rejected("external hostname required".into())));
    expose(&settings).unwrap();
    fleet.ensure(&shop(2, spec("web:1"))).unwrap();
    let backend = json!({"service": {"name": "shop", "port": {"number": 80}}});
    let paths = json!([{"path": "/till", "pathType": "Prefix", "backend": backend}]);
    assert_eq!(
        plane.get("ingress/shop")["spec"]["rules"],
        json!([{"host": "shop.example.com", "http": {"paths": paths}}])
    );
    (0..2).for_each(|_| fleet.cluster.unexpose(&Unhurried, "shop").unwrap());
    assert_eq!(plane.get("ingress/shop"), Value::Null);
}

#[test]
fn a_stateless_application_gets_one_claim_in_a_namespace_made_for_it() {
    let Some(mut plane) = Plane::shared() else { return };
    plane.namespace += "-new";
    let (fleet, mut workload) = (Fleet::on(&plane), shop(1, spec("web:1")));
    let mut data = FilesystemRequest::new("data", 10, "/data");
    data.attributes.insert("storage-class".into(), "absent".into());
    info(&mut workload).deployment.workload_type = Some(WorkloadType::Stateless);
    info(&mut workload).filesystems = vec![data];
    assert!(
        matches!(fleet.ensure(&workload), Err(PortError::Failed(cause)) if cause.contains("no storage class"))
    );

    info(&mut workload).filesystems[0].attributes.insert("storage-class".into(), "standard".into());
    fleet.deploy(&workload);
    workload.scale = 2;
    fleet.deploy(&workload);
    assert_eq!(plane.names("pvc", "fleetcore/storage=data").len(), 1);
}

#[test]
fn a_refused_spec_leaves_nothing_new_and_the_application_running() {
    let Some(plane) = Plane::shared() else { return };
    let fleet = Fleet::on(&plane);
    fleet.ensure(&shop(1, spec("web:1"))).unwrap();
    let extras = "configmaps: {extra: {a: b}}\nkubernetesResources: {pod: {restartPolicy: Never}}";
    for (more, cause) in
        [(extras, "restartPolicy: Unsupported value"), ("colour: red", "cannot parse pod spec: 3:1: ")]
    {
        let refusal = fleet.ensure(&shop(3, spec("web:2") + more));
        assert!(matches!(&refusal, Err(PortError::Rejected(text)) if text.contains(cause)), "{refusal:?}");
        assert_eq!(owned(&plane), ["deployment/shop", "service/shop"]);
        assert_eq!(plane.get("deployment/shop")["metadata"]["generation"], 1);
    }
}

#[test]
fn what_lacks_the_fleets_id_is_never_changed_or_deleted() {
    let Some(plane) = Plane::shared() else { return };
    let (theirs, ours) = (Fleet::attach(plane.settings(), &Owner::new("another")), Fleet::on(&plane));
    let their_pod = theirs.deploy(&shop(1, spec("web:1"))).pods.remove(0);
    theirs
        .cluster
        .expose(&Unhurried, "shop", &config(json!({"external-hostname": "a.example.com"})))
        .unwrap();
    plane.kubectl(&["create", "configmap", "notes", "--from-literal=a=theirs"]);
    let snapshot = || plane.get("deployments,services,ingresses,configmaps,pods");
    let before = snapshot();

    let taken = |what: &str| {
        Err(PortError::Failed(format!("the {what} already exists and does not belong to this application")))
    };
    assert_eq!(ours.ensure(&shop(2, spec("web:2"))), taken("Service \"shop\""));
    let mut other = shop(1, spec("web:1") + "configmaps: {fresh: {a: b}, notes: {a: ours}}");
    other.application = "other".into();
    assert_eq!(ours.ensure(&other), taken("ConfigMap \"notes\""));
    ours.ensure(&shop(0, "")).unwrap();
    ours.cluster.annotate(&Unhurried, "shop", &their_pod.provider_id, "shop/9").unwrap();
    ours.cluster.unexpose(&Unhurried, "shop").unwrap();
    ours.remove("shop");
    let widened = ours.cluster.remove(&Unhurried, "shop,fleetcore/fleet=another");
    assert!(matches!(widened, Err(PortError::Rejected(_))));
    assert_eq!(ours.applications(), [""; 0]);
    assert_eq!(snapshot(), before);
}

/// The client counts on this for an object that appears between its read and its write.
#[test]
fn the_server_refuses_an_apply_that_was_meant_for_no_object_or_another() {
    let Some(plane) = Plane::shared() else { return };
    plane.kubectl(&["create", "configmap", "notes", "--from-literal=a=theirs"]);
    for (key, value, cause) in
        [("resourceVersion", "1", "has been modified"), ("uid", "ours", "metadata.uid")]
    {
        let metadata = json!({"name": "notes", key: value});
        let object =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"a": "ours"}});
        let apply = ["apply", "--server-side", "--force-conflicts", "--filename=-"];
        let refusal = plane.try_kubectl(&apply, &object.to_string()).unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
    assert_eq!(plane.get("configmap/notes")["data"]["a"], "theirs");
}

#[test]
fn leftovers_are_found_over_several_pages_and_can_be_deleted() {
    let Some(plane) = Plane::shared() else { return };
    let names: Vec<_> = (0..260).map(|number| format!("gone-{number:03}")).collect();
    let leftover = |name: &String| {
        let labels = json!({"fleetcore/fleet": plane.namespace, "fleetcore/application": name});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "labels": labels}})
            .to_string()
    };
    plane.create(&names.iter().map(leftover).collect::<String>());
    let fleet = Fleet::on(&plane);
    assert_eq!(fleet.applications(), names);
    fleet.remove(&names[0]);
    assert_eq!(fleet.applications(), names[1..]);
}
