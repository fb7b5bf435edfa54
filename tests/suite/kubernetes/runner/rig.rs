//! An engine on three nodes that no other test's pods can reach, or on the one real node.

use std::time::Duration;

use fleetcore::jobspec::Reader;
use fleetcore::providers::{
    FileJournal, KubernetesAccess, KubernetesRunner, KubernetesRunnerSettings, KubernetesSettings,
};
use fleetcore::{
    Allocation, AllocationId, Builder, Deployment, DeploymentStatus, Engine, Filter, Health, Job, Machine,
};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::kubernetes::plane::{Plane, eventually, patience};

const OWNER: &str = "fleetcore.test/owner";

pub fn read(text: &str) -> Job {
    Reader::new().read(text).unwrap().job().unwrap()
}

/// A task that runs `script`, with `more` in its block.
pub fn task(name: &str, script: &str, more: &str) -> String {
    let config = format!("config {{\n image = \"work:1\"\n args = [\"sh\", \"-c\", {script:?}]\n }}");
    format!("task {name:?} {{\n driver = \"docker\"\n {config}\n {more}\n }}\n")
}

/// The job `work` of this type, with `more` in its block, and one group of this body.
pub fn typed(kind: &str, more: &str, group: &str) -> Job {
    read(&format!("job \"work\" {{\n type = {kind:?}\n {more}\n group \"g\" {{\n {group}\n }}\n }}"))
}

/// The example `site` with this image, and without its waits.
pub fn site(image: &str) -> Job {
    let file =
        Reader::new().variable("image", image).read(include_str!("../../../../examples/jobs/site.nomad.hcl"));
    let mut job = file.unwrap().job().unwrap();
    let group = &mut job.groups[0];
    (group.update.min_healthy_time, group.migrate.min_healthy_time) = (Duration::ZERO, Duration::ZERO);
    job
}

/// A namespace with its own nodes, and an account that may do only what the manual lists.
pub struct Cluster {
    pub plane: Plane,
    pub settings: KubernetesRunnerSettings,
    directory: TempDir,
}

impl Cluster {
    pub fn new() -> Option<Self> {
        let (plane, directory) = (Plane::shared()?, TempDir::new().unwrap());
        let own = plane.namespace.clone();
        let mut settings = KubernetesRunnerSettings::default();
        let node = |(letter, number)| {
            let labels = json!({OWNER: own, "topology.kubernetes.io/zone": format!("zone-{letter}"), "kubernetes.io/arch": "arm64"});
            json!({
                "apiVersion": "v1",
                "kind": "Node",
                "metadata": {"name": format!("{own}-{letter}"), "labels": labels},
                "spec": {"taints": [{"key": OWNER, "value": own, "effect": "NoSchedule"}]},
                "status": {
                    "capacity": {"cpu": "4", "memory": "8Gi", "pods": "110"},
                    "allocatable": {"cpu": "3900m", "memory": "7Gi", "pods": "110"},
                    "addresses": [{"type": "InternalIP", "address": format!("192.0.2.{number}")}, {"type": "InternalDNS", "address": "localhost"}],
                    "conditions": [{"type": "Ready", "status": "True"}],
                },
            })
        };
        let account = include_str!("../../../../examples/kubernetes-runner.yaml");
        let account = account.replace("namespace: shop", &format!("namespace: {own}"));
        let mut objects = vec![account.replace("fleetcore-runner", &own)];
        if !plane.has_real_node() {
            objects.extend([("a", 1), ("b", 2), ("c", 3)].map(node).map(|node| node.to_string()));
            settings.node_selector.insert(OWNER.into(), own.clone());
            // Without the node lifecycle controller, nothing takes the second off a new node.
            settings.tolerations = vec![format!("{OWNER}={own}"), "node.kubernetes.io/not-ready".into()];
            settings.node_grace = Duration::from_millis(200);
        }
        plane.create(&objects.join("\n---\n"));
        std::fs::write(directory.path().join("token"), plane.kubectl(&["create", "token", &own])).unwrap();
        std::fs::copy(plane.directory().join("pki/ca.crt"), directory.path().join("ca.crt")).unwrap();
        eventually("pods can be made", || !plane.get("serviceaccount/default").is_null());
        Some(Self { plane, settings, directory })
    }

    fn access(&self) -> KubernetesSettings {
        let server = self.plane.kubectl(&["config", "view", "--output=jsonpath={..server}"]);
        let mut settings = self.plane.settings();
        settings.runner = self.settings.clone();
        let mut in_cluster = fleetcore::providers::InCluster::default();
        (in_cluster.server, in_cluster.directory) = (Some(server), Some(self.directory.path().into()));
        settings.access = KubernetesAccess::InCluster(in_cluster);
        settings
    }

    /// An engine on the store of this name, once it has its machines.
    pub fn open(&self, store: &str) -> Fleet {
        self.open_with(self.on_store(store))
    }

    pub fn on_store(&self, store: &str) -> Builder {
        Engine::builder().journal(FileJournal::open(self.directory.path().join(store)).unwrap())
    }

    pub fn open_with(&self, builder: Builder) -> Fleet {
        let fleet = Fleet(builder.runner(KubernetesRunner::new(self.access()).unwrap()).open().unwrap());
        eventually("the nodes are machines", || !fleet.all_machines().is_empty());
        fleet
    }

    pub fn node(&self, letter: &str) -> String {
        format!("{}-{letter}", self.plane.namespace)
    }

    pub fn set_ready(&self, node: &str, status: &str) {
        let patch = json!({"status": {"conditions": [{"type": "Ready", "status": status}]}}).to_string();
        self.plane.kubectl(&["patch", "node", node, "--subresource=status", "--patch", &patch]);
    }

    /// Someone else's pod, on one of the nodes.
    pub fn squat(&self, name: &str, node: &str, labels: Value) {
        let container = json!({
            "name": "it",
            "image": "theirs:1",
            "ports": [{"containerPort": 80, "hostPort": 8080}],
            "resources": {"requests": {"cpu": "1.5", "memory": "1Gi"}},
        });
        let (metadata, spec) =
            (json!({"name": name, "labels": labels}), json!({"nodeName": node, "containers": [container]}));
        self.plane.create(
            &json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}).to_string(),
        );
    }

    /// Runs a script on the real node, in a pod with these further fields and the node's `/run` at `/node/run`.
    pub fn serve(&self, name: &str, script: &str, mut spec: Value) {
        spec["volumes"] = json!([{"name": "run", "hostPath": {"path": "/run"}}]);
        spec["containers"] = json!([{
            "name": "it",
            "image": "localhost/web:1",
            "command": ["sh", "-c", format!("trap exit TERM; {script} & wait")],
            "volumeMounts": [{"name": "run", "mountPath": "/node/run"}],
        }]);
        self.plane.create(
            &json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}).to_string(),
        );
        eventually("it serves", || self.plane.get(&format!("pod/{name}"))["status"]["phase"] == "Running");
    }

    pub fn pods(&self) -> Vec<Value> {
        self.plane.get("pods")["items"].as_array().cloned().unwrap_or_default()
    }

    pub fn pod(&self, id: AllocationId) -> Value {
        let pod = self
            .pods()
            .into_iter()
            .find(|pod| pod["metadata"]["labels"]["fleetcore/allocation"] == *id.to_string());
        pod.unwrap_or_default()
    }

    pub fn pod_name(&self, id: AllocationId) -> String {
        self.pod(id)["metadata"]["name"].as_str().unwrap().into()
    }

    /// Waits until the namespace's pods have these images.
    pub fn await_images(&self, images: &[&str]) {
        eventually(&format!("the pods are {images:?}"), || {
            let listed = self.plane.kubectl(&[
                "get",
                "pods",
                "--output=jsonpath={.items[*].spec.containers[0].image}",
            ]);
            let mut listed: Vec<_> = listed.split_whitespace().collect();
            listed.sort_unstable();
            listed == images
        });
    }

    /// Waits until the cluster sends the Service's traffic to exactly these allocations' pods.
    pub fn await_endpoints(&self, service: &str, allocations: &[Allocation]) {
        let mut wanted: Vec<_> = allocations.iter().map(|it| it.id.to_string()).collect();
        wanted.sort();
        let selector = format!("--selector=kubernetes.io/service-name={service}");
        let ready = "--output=jsonpath={.items[*].endpoints[?(@.conditions.ready==true)].targetRef.name}";
        eventually(&format!("{service} leads to {wanted:?}"), || {
            let pods = self.plane.kubectl(&["get", "endpointslices", &selector, ready]);
            let mut ids: Vec<_> =
                pods.split_whitespace().map(|name| name.rsplit('-').nth(1).unwrap()).collect();
            ids.sort_unstable();
            ids == wanted
        });
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let selector = format!("--selector={OWNER}={}", self.plane.namespace);
        let _ = self.plane.try_kubectl(&["delete", "nodes", &selector, "--wait=false"], "");
        if self.plane.has_real_node() {
            let _ = self.plane.try_kubectl(&["delete", "pods", "--all", "--wait=false"], "");
        }
    }
}

pub struct Fleet(Engine);

impl std::ops::Deref for Fleet {
    type Target = Engine;

    fn deref(&self) -> &Engine {
        &self.0
    }
}

impl Fleet {
    pub fn all_machines(&self) -> Vec<Machine> {
        self.machines().list(Filter::all()).unwrap().items
    }

    pub fn live(&self) -> Vec<Allocation> {
        self.allocations().list(Filter::all().active()).unwrap().items
    }

    pub fn allocation(&self, id: AllocationId) -> Allocation {
        self.allocations().get(id).unwrap()
    }

    /// The version's deployment, once it has ended or needs promotion.
    pub fn outcome(&self, job: &Job, version: u64) -> Deployment {
        self.within(patience()).jobs().wait(job.job_id(), version).unwrap().unwrap()
    }

    pub fn submit(&self, job: &Job) -> Deployment {
        self.outcome(job, self.jobs().submit(job.clone()).unwrap().job_version.unwrap())
    }

    /// Promotes its canaries if it has any, and returns the allocations that it ends with.
    pub fn roll_out(&self, job: &Job) -> Vec<Allocation> {
        let mut deployment = self.submit(job);
        if deployment.status == DeploymentStatus::Running {
            self.deployments().promote(deployment.id).unwrap();
            deployment = self.outcome(job, deployment.job_version);
        }
        assert_eq!(
            deployment.status,
            DeploymentStatus::Successful,
            "{:#?}",
            self.allocations().list(Filter::all())
        );
        self.live()
    }

    /// Waits until the allocation has a healthy replacement, and returns both.
    pub fn replacement(&self, id: AllocationId) -> (Allocation, Allocation) {
        let next = || self.allocation(id).next.map(|next| self.allocation(next));
        eventually("it is replaced", || next().is_some_and(|next| next.health == Health::Healthy));
        (self.allocation(id), next().unwrap())
    }
}
