//! The file store in a real process that is killed, runs out of disk, or never ends.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use fleetcore::job::HealthCheck;
use fleetcore::providers::{FileJournal, SimulatedRunner};
use fleetcore::{
    Appended, Batch, Builder, DeploymentStatus, Engine, Error, Filter, Head, Job, Journal, PortError,
};

use crate::process::{self, Resource};
use crate::world::{JOB, World, job, profile, seconds};

const WRITERS: usize = 3;
/// Each command of a writer gives all of its machines one new number.
const MACHINES: usize = 4;

fn on_file(path: &Path) -> Builder {
    on(FileJournal::open(path).unwrap())
}

fn on(journal: impl Journal + 'static) -> Builder {
    let builder = Engine::builder().journal(journal);
    builder.configure(|it| (it.retention, it.workers, it.scoring_threads) = (Duration::ZERO, 2, 1))
}

/// A job that is healthy as soon as it runs.
fn release(number: u64, count: u32) -> Job {
    job(&number.to_string(), count, |group| {
        (group.update.health_check, group.update.min_healthy_time) =
            (HealthCheck::TaskStates, Duration::ZERO);
        group.update.max_parallel = count.div_ceil(2);
    })
}

/// The last writer submits the job, and the others register machines.
fn write(engine: &Engine, writer: usize, number: u64) -> fleetcore::Result<()> {
    if writer == WRITERS - 1 {
        return engine.jobs().submit(release(number, 3)).map(drop);
    }
    let mut profile = profile(2);
    profile.class = number.to_string();
    let machines =
        (0..MACHINES).map(|it| fleetcore::Registration::new(format!("{writer}-{it}"), profile.clone()));
    engine.machines().register_all(machines.collect()).map(drop)
}

/// The number of each writer's last command that the store has.
fn stored(engine: &Engine) -> [u64; WRITERS] {
    std::array::from_fn(|writer| {
        if writer == WRITERS - 1 {
            let Ok(versions) = engine.jobs().versions(JOB) else { return 0 };
            let newest = versions.iter().max_by_key(|it| it.version).unwrap();
            let number = newest.job.groups[0].tasks[0].env["REV"].parse().unwrap();
            assert_eq!(newest.version + 1, number, "each submission makes one version");
            return number;
        }
        let machines = (0..MACHINES).map(|it| engine.machines().get(format!("{writer}-{it}")));
        let numbers =
            BTreeSet::from_iter(machines.map(|it| it.map_or(0, |it| it.profile.class.parse().unwrap())));
        assert_eq!(numbers.len(), 1, "a command is stored in part: {numbers:?}");
        numbers.into_iter().sum()
    })
}

/// It ends by itself only when its parent has gone, and printing fails.
fn write_until_killed(path: &Path) {
    println!("\nopening");
    let engine = &on_file(path).runner(SimulatedRunner::new()).open().unwrap();
    let last = stored(engine);
    std::thread::scope(|scope| {
        for (writer, last) in last.into_iter().enumerate() {
            scope.spawn(move || {
                for number in last + 1..u64::MAX {
                    if let Err(error) = write(engine, writer, number) {
                        eprintln!("{error}");
                        std::process::exit(1);
                    }
                    println!("acknowledged {writer} {number}");
                }
            });
        }
    });
}

#[test]
fn every_acknowledged_command_survives_200_kills() {
    if let Some(path) = process::role() {
        return write_until_killed(path.as_ref());
    }
    let directory = tempfile::tempdir().unwrap();
    let (path, copy) = (directory.path().join("store"), directory.path().join("copy"));
    let mut random = fastrand::Rng::with_seed(9);
    let (mut known, mut opening_time, mut unheard) = ([0; WRITERS], Duration::from_millis(20), 0);
    for round in 0..200 {
        // A new file now and then, so that its creation is cut short too.
        if round < 40 && round % 4 == 0 {
            known = [0; WRITERS];
            fs::write(&path, "").unwrap();
        }
        let mut child = process::this_test_again(&path).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        let mut lines = lines.skip_while(|line| line != "opening");
        lines.next();
        let (began, mut heard) = (Instant::now(), Vec::new());
        // The pauses choose the moment of the kill. Nothing depends on how long they take.
        if round % 4 == 0 {
            std::thread::sleep(opening_time.mul_f64(random.f64()));
        } else {
            heard.extend(lines.next());
            opening_time = began.elapsed();
            heard.extend(lines.by_ref().take(random.usize(..20)));
            std::thread::sleep(Duration::from_micros(random.u64(..5000)));
        }
        child.kill().unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGKILL), "round {round}");
        for line in heard.into_iter().chain(lines) {
            let (writer, number) = line.strip_prefix("acknowledged ").unwrap().split_once(' ').unwrap();
            let (writer, number): (usize, u64) = (writer.parse().unwrap(), number.parse().unwrap());
            assert_eq!(number, known[writer] + 1, "round {round}: the child began from another state");
            known[writer] = number;
        }

        // On a copy, so that the next child has to recover the file itself.
        fs::copy(&path, &copy).unwrap();
        let found = stored(&on_file(&copy).manual_clock().open().unwrap());
        for (found, known) in found.into_iter().zip(known) {
            assert!(
                found == known || found == known + 1,
                "round {round}: {found} is stored, {known} was acknowledged"
            );
            unheard += found - known;
        }
        known = found;
    }
    println!("the writers reached {known:?}; {unheard} commands were stored and not acknowledged");

    let engine = on_file(&path).runner(SimulatedRunner::new()).open().unwrap();
    let version = known[WRITERS - 1] - 1;
    let deployment = engine.within(seconds(120)).jobs().wait(JOB, version).unwrap().unwrap();
    assert_eq!(deployment.status, DeploymentStatus::Successful);
    let live = engine.allocations().list(Filter::all().active()).unwrap().items;
    assert_eq!(Vec::from_iter(live.iter().map(|it| it.job_version)), [version; 3]);
}

/// The kernel refuses the writes, and `SIGXFSZ` keeps its default, which would end the process.
#[test]
fn a_file_that_cannot_grow_fails_commands_until_it_can_and_loses_none() {
    process::alone(|| {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("store");
        let engine = on_file(&path).open().unwrap();
        let mut large = profile(1);
        large.class = "x".repeat(100_000);
        let (mut acknowledged, mut numbers) = (Vec::new(), 0..1000);
        let mut register = || {
            let id = format!("m{}", numbers.next().expect("the file never stops growing"));
            engine.machines().register(id.as_str(), large.clone()).map(|_| acknowledged.push(id))
        };
        for room in [0, 1000, 300_000] {
            process::cap(Resource::FileBytes, fs::metadata(&path).unwrap().len() + room);
            let error = std::iter::repeat_with(&mut register).find_map(Result::err).unwrap();
            assert!(matches!(&error, Error::Journal(cause) if cause.contains("File too large")), "{error}");
            process::cap(Resource::FileBytes, u64::MAX);
            register().unwrap();
        }
        let ids = |engine: &Engine| {
            Vec::from_iter(
                engine.machines().list(Filter::all()).unwrap().items.iter().map(|it| it.id.to_string()),
            )
        };
        assert_eq!(ids(&engine), acknowledged);
        engine.shutdown(seconds(120)).unwrap();
        assert_eq!(ids(&on_file(&path).open().unwrap()), acknowledged);
    });
}

/// Rolls out a job of a new name on a machine of a new name, updates it, and removes both.
fn live_one_life(world: &World, number: u64, count: u32) {
    let (name, machine) = (format!("job{number:06}"), format!("machine{number:06}"));
    world.machines().register(machine.as_str(), profile(2 * u64::from(count))).unwrap();
    for version in 0..2 {
        let mut job = release(version, count);
        job.id.clone_from(&name);
        world.submit(job);
        world.pass(1);
        let deployment = world.jobs().wait(name.as_str(), version).unwrap().unwrap();
        assert_eq!(deployment.status, DeploymentStatus::Successful);
    }
    world.jobs().purge(name.as_str()).unwrap();
    world.pass(1);
    world.machines().remove(machine).unwrap();
    world.pass(60);
}

/// A file journal that notes the greatest length of its file.
struct Measured {
    journal: FileJournal,
    path: PathBuf,
    peak: Arc<AtomicU64>,
}

impl Journal for Measured {
    fn claim(&self) -> Result<Head, PortError> {
        self.journal.claim()
    }

    fn head(&self) -> Result<Head, PortError> {
        self.journal.head()
    }

    fn read(&self, from: u64) -> Result<Vec<Batch>, PortError> {
        self.journal.read(from)
    }

    fn append(&self, batch: &Batch) -> Appended {
        let answer = self.journal.append(batch);
        self.peak.fetch_max(fs::metadata(&self.path).unwrap().len(), SeqCst);
        answer
    }

    fn trim(&self, epoch: u64, before: u64) -> Result<(), PortError> {
        self.journal.trim(epoch, before)
    }
}

#[test]
fn the_file_levels_off_under_endless_rollouts() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("store");
    let peak = Arc::new(AtomicU64::new(0));
    let journal = Measured { journal: FileJournal::open(&path).unwrap(), path, peak: peak.clone() };
    let world = World::with(on(journal).runner(SimulatedRunner::new()), &[]);
    // The file grows and shrinks a few times in each of these.
    let peaks = [0..16, 16..32, 32..48].map(|numbers| {
        numbers.for_each(|number| live_one_life(&world, number, 80));
        peak.swap(0, SeqCst)
    });
    println!("the file's peaks were {peaks:?} bytes");
    assert!(peaks[2] <= peaks[0].max(peaks[1]), "{peaks:?}");
}

#[test]
#[cfg(target_env = "gnu")]
fn memory_levels_off_under_endless_rollouts() {
    process::alone(|| {
        let builder = Engine::builder().runner(SimulatedRunner::new());
        let world = World::with(builder.configure(|it| it.retention = Duration::ZERO), &[]);
        world.submit(release(0, 0));
        // The first lives are large, so that every buffer of a fixed size is full after them.
        let after = [(0..20, 80), (20..220, 2)].map(|(numbers, count)| {
            numbers.for_each(|number| live_one_life(&world, number, count));
            // The engine remembers a fixed number of deletions. These fill that list, and push the
            // names of the lives out of it.
            for _ in 0..66 {
                world.jobs().submit_all(vec![release(0, 0); 1000]).unwrap();
                world.pass(60);
            }
            process::heap_bytes()
        });
        println!("the heap had {after:?} bytes");
        assert!(after[1] < after[0] + 200 * 32, "{after:?}");
    });
}
