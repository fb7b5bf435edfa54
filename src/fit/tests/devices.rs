//! Placement that keeps devices usable for the requests that it has seen.

use fastrand::Rng;

use super::*;
use crate::model::Device;
use crate::model::job::{Constraint, TaskDevice};

fn with_gpus(cpu_mhz: u64, model: &str, count: u32) -> Profile {
    Profile {
        devices: vec![Device::numbered(format!("nvidia/gpu/{model}"), count)],
        ..profile(cpu_mhz, 64_000)
    }
}

fn job(id: &str, cpu_mhz: u32, request: Option<TaskDevice>) -> Job {
    let mut task = task(cpu_mhz, 100);
    request.into_iter().for_each(|it| task.resources.add_device(it));
    Job::new(id, [Group::new("g", 1, [task])])
}

fn fleet<const N: usize>(profiles: [Profile; N]) -> Store {
    let mut store = Store::default();
    for (profile, name) in profiles.into_iter().zip('a'..) {
        add_machine(&mut store, &name.to_string(), profile);
    }
    store
}

/// Submits the job, and places nothing.
fn announce(store: &mut Store, job: Job) {
    rules::write(store, NOW, |tx| submit(tx, job));
}

#[test]
fn work_without_devices_leaves_their_cpu_to_those_who_have_asked_for_them() {
    let mut store = fleet([with_gpus(4000, "T4", 2), profile(64_000, 64_000)]);
    assert_eq!(run(&mut store, job("before", 1000, None)).0, ["a"]);
    announce(&mut store, job("gpu", 1000, Some(TaskDevice::new("gpu", 1))));
    assert_eq!(run(&mut store, job("harmless", 1000, None)).0, ["a"]);
    assert_eq!(run(&mut store, job("harmful", 1000, None)).0, ["b"]);
}

#[test]
fn a_share_goes_where_it_leaves_a_rest_that_others_can_use() {
    let mut store = fleet([with_gpus(4000, "T4", 1), with_gpus(64_000, "T4", 1)]);
    let mut half = job("half", 100, Some(TaskDevice::shared("gpu", 500)));
    half.constraints.push(Constraint::new("${node.unique.id}", "=", "b"));
    assert_eq!(run(&mut store, half).0, ["b"]);
    announce(&mut store, job("whole", 100, Some(TaskDevice::new("gpu", 1))));
    // The smaller machine would pack better.
    assert_eq!(run(&mut store, job("other", 100, Some(TaskDevice::shared("gpu", 500)))).0, ["b"]);
}

#[test]
fn work_that_takes_any_model_spares_the_one_that_others_need() {
    let mut store = fleet([with_gpus(4000, "A100", 1), with_gpus(64_000, "T4", 1)]);
    announce(&mut store, job("choosy", 100, Some(TaskDevice::new("nvidia/gpu/A100", 1))));
    assert_eq!(run(&mut store, job("any", 100, Some(TaskDevice::new("gpu", 1)))).0, ["b"]);
}

#[test]
fn what_is_learnt_follows_from_the_store_and_hides_no_room() {
    let mut placed = 0;
    for seed in 0..10 {
        let (mut random, mut fitter) = (Rng::with_seed(seed), Fitter::new(None));
        let mut store = fleet::<12>(std::array::from_fn(|number| match number as u64 % (2 + seed % 3) {
            0 => with_gpus(random.u64(4000..16_000), ["T4", "A100"][random.usize(..2)], random.u32(1..9)),
            _ => profile(4000, 4000),
        }));
        let mut versions = Vec::new();
        for number in 0..80 {
            let name = ["gpu", "gpu", "nvidia/gpu/T4"][random.usize(..3)];
            let requests =
                [TaskDevice::new(name, random.u32(1..3)), TaskDevice::shared(name, random.u32(1..1000))];
            let new =
                job(&format!("j{number}"), random.u32(100..1000), requests.get(random.usize(..3)).cloned());
            let (is_undone, again) =
                (random.u8(..4) == 0, random.choice(versions.clone()).filter(|_| random.bool()));
            let evaluate = |tx: &mut Tx| {
                let version = submit(tx, new);
                let wanted = again.unwrap_or(version);
                let mut placer = fitter.placer(tx, wanted, "g");
                let fit = placer.best(tx, &[], 0);
                assert_eq!(fit, Fitter::new(None).placer(tx, wanted, "g").best(tx, &[], 0), "seed {seed}");
                assert_eq!(
                    fit.is_some(),
                    tx.machines.iter().any(|it| placer.examiner().fit(tx, it, 0).is_some())
                );
                placed += fit.map(|fit| place(tx, &mut placer, wanted, "g", fit)).iter().count();
                version
            };
            match is_undone {
                true => _ = rules::rehearse(&mut store, NOW, evaluate),
                false => versions.push(rules::write(&mut store, NOW, evaluate)),
            }
        }
    }
    assert!((400..800).contains(&placed), "{placed}");
}
