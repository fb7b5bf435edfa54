//! Alibaba's `cluster-trace-gpu-v2023`, published with Weng et al., "Beware of Fragmentation: Scheduling GPU-Sharing
//! Workloads with Fragmentation Gradient Descent" (USENIX ATC 2023). Its files are not part of this project.

use std::collections::HashMap;
use std::path::Path;

use fleetcore::job::{Constraint, TaskDevice};
use fleetcore::{Capacity, Device, Engine, Filter, Job, Profile, Registration, Topic};
use serde_json::{Value, json};

use crate::fleet::{PATIENCE, check_placed, cpu_seconds, is_scheduled, job, subscribe};

const SEEDS: u64 = 10;
/// How much of the GPUs the tasks ask for.
const ASKED_PERCENT: u64 = 130;
const WHOLE_GPU: u64 = 1000;

/// One line of a file, by the names of its columns.
struct Line(HashMap<String, String>);

impl Line {
    fn number(&self, column: &str) -> u32 {
        self.0[column].parse().unwrap()
    }

    /// Of a task.
    fn gpu_thousandths(&self) -> u64 {
        u64::from(self.number("num_gpu") * self.number("gpu_milli"))
    }
}

fn read(folder: &Path, name: &str) -> Vec<Line> {
    let path = folder.join(format!("openb_{name}.csv"));
    let text = std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("cannot read {path:?}: {error}"));
    let mut lines = text.lines().map(|line| line.split(',').map(String::from));
    let columns = lines.next().unwrap();
    lines.map(|values| Line(columns.clone().zip(values).collect())).collect()
}

/// A thousandth of a core counts as one MHz.
fn machine(node: &Line, devices: Vec<Device>) -> Registration {
    let capacity = Capacity::new(node.number("cpu_milli").into(), node.number("memory_mib").into(), 1 << 20);
    let mut profile = Profile::new(capacity, ["raw_exec"]);
    profile.devices = devices;
    Registration::new(node.0["sn"].clone(), profile)
}

fn task_job(number: usize, task: &Line, gpus: Option<TaskDevice>) -> Job {
    job(&format!("task-{number}"), 1, "a", |group| {
        let resources = &mut group.tasks[0].resources;
        // A job needs at least 10 MiB, and one task of the trace asks for none.
        (resources.cpu_mhz, resources.memory_mib) =
            (task.number("cpu_milli"), task.number("memory_mib").max(10));
        gpus.into_iter().for_each(|it| resources.add_device(it));
    })
}

/// Submits each job when the one before has been scheduled.
pub fn one_by_one(engine: &Engine, jobs: Vec<Job>) {
    let evaluations = subscribe(engine, Topic::Evaluations);
    for job in jobs {
        engine.jobs().submit(job).unwrap();
        while !is_scheduled(&evaluations.next(PATIENCE).unwrap().kind) {}
    }
}

/// Places the tasks on all machines, by CPU and memory alone.
pub fn bind(folder: &Path, submit: fn(&Engine, Vec<Job>)) -> Value {
    let (engine, tasks) = (Engine::builder().open().unwrap(), read(folder, "pod_list_default"));
    let nodes = read(folder, "node_list_all_node");
    engine.machines().register_all(nodes.iter().map(|it| machine(it, Vec::new())).collect()).unwrap();
    let jobs = tasks.iter().enumerate().map(|(number, task)| task_job(number, task, None)).collect();
    let began = cpu_seconds();
    submit(&engine, jobs);
    let seconds = cpu_seconds() - began;
    let jobs = engine.jobs().list(Filter::all().limit(tasks.len())).unwrap().items;
    assert_eq!(jobs.len(), tasks.len());
    assert!(jobs.iter().all(|it| it.allocations as usize + it.shortfalls.len() == 1));
    let bound = jobs.iter().filter(|it| it.allocations == 1).count();
    check_placed(&engine, bound);
    json!({"cpu_seconds": seconds, "bound": bound, "tasks": tasks.len()})
}

fn gpu_request(task: &Line) -> Option<TaskDevice> {
    let mut request = match (task.number("num_gpu"), task.number("gpu_milli")) {
        (0, _) => return None,
        (1, share @ ..1000) => TaskDevice::shared("gpu", share),
        (count, _) => TaskDevice::new("gpu", count),
    };
    let models = Some(&task.0["gpu_spec"]).filter(|it| !it.is_empty());
    let constraint =
        models.map(|it| Constraint::new("${device.model}", "set_contains_any", it.replace('|', ",")));
    request.constraints.extend(constraint);
    Some(request)
}

/// The percentage of the GPUs that is allocated once the tasks have come one at a time, in the seed's order.
fn allocated_percent(nodes: &[Line], tasks: &[Line], seed: u64) -> f64 {
    let engine = Engine::builder().manual_clock().open().unwrap();
    let gpus = |node: &Line| Device::numbered(format!("nvidia/gpu/{}", node.0["model"]), node.number("gpu"));
    engine.machines().register_all(nodes.iter().map(|it| machine(it, vec![gpus(it)])).collect()).unwrap();
    let total = WHOLE_GPU * nodes.iter().map(|it| u64::from(it.number("gpu"))).sum::<u64>();

    let (mut random, mut order) = (fastrand::Rng::with_seed(seed), Vec::from_iter(tasks));
    random.shuffle(&mut order);
    let mut asked: u64 = tasks.iter().map(Line::gpu_thousandths).sum();
    while 100 * asked < ASKED_PERCENT * total {
        asked += order.push_mut(&tasks[random.usize(..tasks.len())]).gpu_thousandths();
    }

    let (mut taken, mut placed) = (HashMap::<_, u64>::new(), 0);
    for (number, task) in order.into_iter().enumerate() {
        let job = task_job(number, task, gpu_request(task));
        let id = job.job_id();
        engine.jobs().submit(job).unwrap();
        let Some(allocation) = engine.allocations().list(Filter::job(&id)).unwrap().items.pop() else {
            assert!(!engine.jobs().get(&id).unwrap().shortfalls.is_empty());
            engine.jobs().purge(&id).unwrap();
            continue;
        };
        assert_eq!(allocation.devices.len() as u32, task.number("num_gpu"));
        for device in allocation.devices {
            let (models, model) = (&task.0["gpu_spec"], device.name.rsplit('/').next().unwrap());
            assert!(models.is_empty() || models.split('|').any(|it| it == model));
            assert_eq!(device.share, task.number("gpu_milli"));
            *taken.entry((allocation.machine.clone(), device.id)).or_default() += u64::from(device.share);
        }
        placed += 1;
    }
    check_placed(&engine, placed);
    assert!(taken.values().all(|it| *it <= WHOLE_GPU));
    100.0 * taken.values().sum::<u64>() as f64 / total as f64
}

/// `list` names a list of tasks.
pub fn pack(folder: &Path, list: &str) -> Value {
    let (nodes, tasks) = (read(folder, "node_list_gpu_node"), read(folder, &format!("pod_list_{list}")));
    let began = cpu_seconds();
    let mut percents = Vec::from_iter((0..SEEDS).map(|seed| allocated_percent(&nodes, &tasks, seed)));
    percents.sort_by(f64::total_cmp);
    json!({
        "percent": percents.iter().sum::<f64>() / SEEDS as f64,
        "lowest": percents.first(),
        "highest": percents.last(),
        "cpu_seconds": (cpu_seconds() - began) / SEEDS as f64,
    })
}
