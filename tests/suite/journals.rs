//! The built-in journals.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use fleetcore::providers::{FileJournal, MemoryJournal, SimulatedBroker};
use fleetcore::{Appended, Batch, Engine, Error, Head, Job, Journal, PortError};

use crate::world::{JOB, World, job, refusal};

fn scratch() -> (tempfile::TempDir, PathBuf) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("store");
    (directory, path)
}

fn batch(epoch: u64, number: u64) -> Batch {
    Batch::new(epoch, number, format!("batch {number};").repeat(300).into_bytes())
}

fn numbers(journal: &dyn Journal, from: u64) -> Vec<u64> {
    journal.read(from).unwrap().iter().map(|batch| batch.number).collect()
}

pub fn keeps_the_contract<J: Journal>(open: impl Fn() -> J) {
    let journal = open();
    assert_eq!(journal.head(), Ok(Head::new(0, 0)));
    assert_eq!(journal.read(0), Ok(vec![]));
    assert_eq!(journal.claim(), Ok(Head::new(1, 0)));
    for number in 1..=3 {
        assert_eq!(journal.append(&batch(1, number)), Appended::Committed);
    }
    for wrong in [batch(1, 3), batch(1, 5), batch(2, 4)] {
        assert!(matches!(journal.append(&wrong), Appended::Refused(_)));
    }
    drop(journal);

    let journal = open();
    assert_eq!(journal.claim(), Ok(Head::new(2, 3)));
    assert_eq!(journal.append(&batch(1, 4)), Appended::Fenced);
    assert_eq!(journal.append(&batch(2, 4)), Appended::Committed);
    assert!(journal.trim(1, 3).is_err());
    assert_eq!(journal.read(2), Ok(vec![batch(1, 2), batch(1, 3), batch(2, 4)]));
    journal.trim(2, 3).unwrap();
    assert_eq!(numbers(&journal, 1), [3, 4]);
    journal.trim(2, u64::MAX).unwrap();
    drop(journal);

    let journal = open();
    assert_eq!(journal.head(), Ok(Head::new(2, 4)));
    assert_eq!(journal.read(0), Ok(vec![]));
    for number in 5..=7 {
        assert_eq!(journal.append(&Batch::new(2, number, vec![1; 3 << 20])), Appended::Committed);
    }
    assert!(matches!(numbers(&journal, 0)[..], [5] | [5, 6]), "a read is bounded");
    assert_eq!(numbers(&journal, 7), [7]);
}

#[test]
fn the_memory_journal_keeps_the_contract() {
    let journal = MemoryJournal::new();
    keeps_the_contract(|| journal.clone());
}

#[test]
fn the_file_journal_keeps_the_contract() {
    let (_directory, path) = scratch();
    keeps_the_contract(|| FileJournal::open(&path).unwrap());
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_trimmed_file_levels_off() {
    let (_directory, path) = scratch();
    let journal = FileJournal::open(&path).unwrap();
    journal.claim().unwrap();
    let mut largest = 0;
    for number in 1..=200 {
        assert_eq!(journal.append(&Batch::new(1, number, vec![1; 100_000])), Appended::Committed);
        if number % 10 == 0 {
            journal.trim(1, number).unwrap();
        }
        largest = largest.max(fs::metadata(&path).unwrap().len());
    }
    assert!(largest < 5 << 20, "20 MB went through a file of {largest} bytes");
}

fn filled(path: &Path) -> FileJournal {
    let journal = FileJournal::open(path).unwrap();
    journal.claim().unwrap();
    (1..=5).for_each(|number| assert_eq!(journal.append(&batch(1, number)), Appended::Committed));
    journal
}

/// Opens a file with this content. If it is refused, it must be untouched.
fn open_bytes(path: &Path, content: &[u8]) -> Result<FileJournal, String> {
    fs::write(path, content).unwrap();
    FileJournal::open(path).map_err(|error| {
        assert!(matches!(error, Error::Journal(_)));
        assert!(fs::read(path).unwrap() == content, "{error}, but it was changed");
        error.to_string()
    })
}

#[test]
fn a_file_that_is_not_ours_to_use_is_refused_and_left_untouched() {
    let (directory, path) = scratch();
    let journal = filled(&path);
    let crashed = fs::read(&path).unwrap();
    assert!(FileJournal::open(&path).unwrap_err().to_string().contains("another engine has it open"));
    assert!(fs::read(&path).unwrap() == crashed);
    drop(journal);

    let good = fs::read(&path).unwrap();
    let mut newer = good.clone();
    newer["fleetcore journal, format ".len()] = b'7';
    for (content, cause) in [
        (&b"my notes\n"[..], "not a fleetcore journal"),
        (b"\n", "not a fleetcore journal"),
        (&newer, "format 7, from a newer fleetcore"),
        (&good[..4096], "damaged"),
        (&good[..10_000], "damaged"),
        (&crashed[..10_000], "damaged"),
    ] {
        let error = open_bytes(&path, content).unwrap_err();
        assert!(error.contains(cause) && error.contains("store"), "{error}");
    }
    assert!(FileJournal::open(directory.path()).is_err());
    assert!(refusal(FileJournal::open(directory.path().join("a/b"))).ends_with("its folder does not exist"));
    assert_eq!(numbers(&open_bytes(&path, &crashed).unwrap(), 0), [1, 2, 3, 4, 5]);
}

#[test]
fn damage_anywhere_is_refused_or_harmless() {
    let (_directory, path) = scratch();
    drop(filled(&path));
    let good = fs::read(&path).unwrap();
    let used: Vec<usize> = (0..good.len()).filter(|&at| good[at] != 0).collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut refused = 0;
    for round in 0..60 {
        let mut content = good.clone();
        // The headers are small, so they get rounds of their own.
        content[used[random.usize(..if round < 20 { 150 } else { used.len() })]] ^= random.u8(1..);
        match open_bytes(&path, &content) {
            Ok(journal) => assert!(journal.read(0) == Ok((1..=5).map(|n| batch(1, n)).collect())),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 20, "{refused}");
}

/// A job of about this many bytes.
pub fn heavy(name: &str, revision: usize, bytes: usize) -> Job {
    let mut job = job(&format!("{revision}-{}", "x".repeat(bytes)), 0, |_| {});
    job.id = name.into();
    job
}

/// The file, as a kill leaves it, of a complete fleet with a batch for each job, and the fleet's export.
fn killed_with(path: &Path, jobs: impl IntoIterator<Item = Job>) -> (Vec<u8>, String) {
    let builder = Engine::builder().journal(FileJournal::open(path).unwrap());
    let world = World::with(builder.broker(SimulatedBroker::default()), &[]);
    world.provisioner().declare_complete().unwrap();
    jobs.into_iter().for_each(|job| world.submit(job));
    world.pass(0);
    (fs::read(path).unwrap(), world.export().unwrap())
}

/// Damages every copy of some text, and recovers the file, which must be refused and stay as it is.
fn recover(path: &Path, file: &[u8], text: &str, damage: impl Fn(&mut [u8])) -> (World, Vec<String>) {
    let mut damaged = file.to_vec();
    let places = (0..file.len()).filter(|at| file[*at] != 0 && file[*at..].starts_with(text.as_bytes()));
    places.for_each(|at| damage(&mut damaged[at..at + text.len()]));
    assert!(open_bytes(path, &damaged).unwrap_err().contains("recover what is left"));
    let recovery = FileJournal::recover(path).unwrap();
    assert!(fs::read(path).unwrap() == damaged);
    let world =
        World::with(Engine::builder().broker(SimulatedBroker::default()).import(recovery.export), &[]);
    assert!(!world.provisioner().status().unwrap().complete);
    (world, recovery.lost)
}

#[test]
fn recovery_keeps_all_but_the_damaged_batch_and_says_which_that_is() {
    let (_directory, path) = scratch();
    let names = ["first", "large", "final"];
    let (file, _) =
        killed_with(&path, names.into_iter().zip([10, 100_000, 10]).map(|(it, size)| heavy(it, 0, size)));
    let has = |world: &World| names.map(|name| world.jobs().get(name).is_ok());
    for (number, name) in (3..).zip(names) {
        let text = format!("\"ID\":\"{name}\"");
        let (world, lost) = recover(&path, &file, &text, |bytes| bytes[6] ^= 16);
        assert_eq!((has(&world), lost), ([true; 3], vec![]), "one bit is mended");

        let (world, lost) = recover(&path, &file, &text, |bytes| bytes.fill(0));
        assert_eq!(has(&world), names.map(|it| it != name));
        assert!(matches!(&lost[..], [it] if it.starts_with(&format!("batch {number} is lost"))), "{lost:?}");
    }
}

#[test]
fn recovery_reads_past_a_damaged_header_and_owns_up_to_a_cut() {
    let (_directory, path) = scratch();
    let (file, export) = killed_with(&path, (0..3).map(|revision| heavy(JOB, revision, 5)));
    let mut damaged = file.clone();
    damaged[4096..4104].fill(b'?');
    assert!(open_bytes(&path, &damaged).unwrap_err().contains("batch 1 is missing"));
    let recovery = FileJournal::recover(&path).unwrap();
    assert!(recovery.export == export && recovery.lost.is_empty());

    assert!(open_bytes(&path, &file[..file.len() - 1]).unwrap_err().contains("it is cut"));
    let recovery = FileJournal::recover(&path).unwrap();
    assert!(recovery.export == export);
    assert!(matches!(&recovery.lost[..], [it] if it.ends_with("may be lost")));
}

#[test]
fn recovery_leaves_out_what_rested_on_a_lost_batch() {
    let (_directory, path) = scratch();
    let (file, _) = killed_with(&path, (0..3).map(|revision| heavy(JOB, revision, 5)));
    let (world, lost) = recover(&path, &file, "1-xxxxx", |bytes| bytes.fill(0));
    assert_eq!((world.version(), world.jobs().versions(JOB).unwrap().len()), (2, 2));
    assert_eq!(lost[1], "job \"app\" lacks 1 of its versions", "{lost:?}");

    let (world, lost) = recover(&path, &file, "\"complete\":", |bytes| bytes.fill(0));
    assert_eq!((world.version(), world.fleet_id()), (2, "recovered"));
    assert!(
        lost[0].starts_with("batches 1 to 2 are lost") && lost[1].starts_with("the fleet's id"),
        "{lost:?}"
    );
}

#[test]
fn recovery_needs_no_header_and_passes_over_trimmed_batches() {
    let (directory, path) = scratch();
    let (mut file, export) = killed_with(&path, (0..60).map(|revision| heavy(JOB, revision, 40_000)));
    assert!(numbers(&FileJournal::open(&path).unwrap(), 0)[0] > 1);
    file[..4096].fill(0);
    assert!(open_bytes(&path, &file).is_err());
    let recovery = FileJournal::recover(&path).unwrap();
    assert!(recovery.export == export);
    assert!(matches!(&recovery.lost[..], [it] if it.contains("does not say where it ended")));

    fs::write(&path, &file[..4200]).unwrap();
    assert!(refusal(FileJournal::recover(&path)).ends_with("no batch in it can be read"));
    assert!(refusal(FileJournal::recover(directory.path())).ends_with("it is not a regular file"));
}

#[test]
fn a_damaged_file_of_format_1_is_refused_and_recovered() {
    let (_directory, path) = scratch();
    let mut file =
        fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stores/format-1.store")).unwrap();
    drop(open_bytes(&path, &file).unwrap());
    let whole = FileJournal::recover(&path).unwrap();
    assert_eq!(whole.lost, [""; 0]);
    for start in [4096, 0] {
        file[start..8192].fill(0);
        assert!(open_bytes(&path, &file).is_err());
        assert!(FileJournal::recover(&path).unwrap().export == whole.export);
    }
}

#[test]
fn a_journal_stays_in_proportion_to_the_live_bytes() {
    let journal = MemoryJournal::new();
    let open = || {
        let builder = Engine::builder().journal(journal.clone());
        World::with(builder.configure(|it| it.retention = std::time::Duration::ZERO), &[])
    };
    let check = |world: &World| {
        world.pass(60);
        let next = |batches: &Vec<Batch>| journal.read(batches.last()?.number + 1).ok();
        let batches = std::iter::successors(journal.read(0).ok(), next).flatten();
        let (held, live) = (batches.map(|it| it.bytes.len()).sum::<usize>(), world.export().unwrap().len());
        assert!(held < 3 * live + (1 << 20) + 4096, "{held} bytes for {live}");
    };
    let mut world = open();
    for revision in 0..45 {
        world.submit(heavy(JOB, revision, 50_000));
        check(&world);
        if revision % 10 == 0 {
            world = open();
        }
    }

    // Growth is no reason to write anything again, and shrinking is.
    let first = numbers(&journal, 0)[0];
    let names = ["a", "b", "c", "d", "e", "f"];
    names.iter().for_each(|name| world.submit(heavy(name, 0, 400_000)));
    world = open();
    world.submit(heavy("small", 0, 1));
    check(&world);
    assert_eq!(numbers(&journal, 0)[0], first);
    names.iter().for_each(|name| _ = world.jobs().purge(*name).unwrap());
    check(&world);
    assert!(world.export() == open().export());
}

/// A journal whose first trim fails.
struct Reluctant(MemoryJournal, AtomicBool);

impl Journal for Reluctant {
    fn claim(&self) -> Result<Head, PortError> {
        self.0.claim()
    }

    fn head(&self) -> Result<Head, PortError> {
        self.0.head()
    }

    fn read(&self, from: u64) -> Result<Vec<Batch>, PortError> {
        self.0.read(from)
    }

    fn append(&self, batch: &Batch) -> Appended {
        self.0.append(batch)
    }

    fn trim(&self, epoch: u64, before: u64) -> Result<(), PortError> {
        if self.1.swap(true, SeqCst) {
            self.0.trim(epoch, before)
        } else {
            Err(PortError::Failed("busy".into()))
        }
    }
}

#[test]
fn a_bloated_journal_of_format_1_shrinks_even_if_a_trim_fails() {
    let (_directory, path) = scratch();
    fs::copy(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stores/format-1.store"), &path).unwrap();
    let (batches, journal) = (FileJournal::open(&path).unwrap().read(0).unwrap(), MemoryJournal::new());
    journal.claim().unwrap();
    // Records are whole, so to repeat all the batches changes nothing.
    let times = 1 + (1 << 20) / batches.iter().map(|it| it.bytes.len()).sum::<usize>();
    for (number, batch) in (1..).zip(batches.iter().cycle().take(times * batches.len())) {
        assert_eq!(journal.append(&Batch::new(1, number, batch.bytes.clone())), Appended::Committed);
    }
    let world =
        World::with(Engine::builder().journal(Reluctant(journal.clone(), AtomicBool::new(false))), &[]);
    for name in ["a", "b"] {
        world.submit(heavy(name, 0, 1));
        world.pass(0);
    }
    assert!(numbers(&journal, 0).len() < 10);
    assert!(world.export() == World::with(Engine::builder().journal(journal), &[]).export());
}
