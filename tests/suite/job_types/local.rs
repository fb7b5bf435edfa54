//! Other types of job, and kept disks, with threads and real processes.

use std::fs;
use std::path::Path;
use std::time::Duration;

use fleetcore::job::{Group, Parameterized};
use fleetcore::providers::{FileJournal, Local, LocalSettings};
use fleetcore::{Dispatch, Engine, JobOutcome, JobType, PoolSpec};
use serde_json::json;

use crate::world::{JOB, eventually, typed};

const PATIENCE: Duration = Duration::from_secs(60);

/// An engine with one machine, whose tasks have `$OUT` as this directory.
fn open(directory: &Path) -> Engine {
    let mut settings = LocalSettings::default();
    settings.environment.insert("OUT".into(), directory.display().to_string());
    let local = Local::new(directory.join("root"), settings).unwrap();
    let journal = FileJournal::open(directory.join("store")).unwrap();
    let engine = Engine::builder().journal(journal).broker(local.broker()).runner(local.runner());
    let engine = engine.open().unwrap();
    engine.pools().set(PoolSpec::new("default", 1, 1)).unwrap();
    engine
}

fn run(group: &mut Group, script: &str) {
    let task = &mut group.tasks[0];
    task.driver = "raw_exec".into();
    task.config = [("command".into(), json!("sh")), ("args".into(), json!(["-c", script]))].into();
}

fn story(directory: &Path) -> String {
    fs::read_to_string(directory.join("story")).unwrap_or_default()
}

#[test]
fn a_child_that_ends_while_no_engine_runs_has_succeeded_once() {
    let directory = tempfile::tempdir().unwrap();
    let directory = directory.path();
    let mut job = typed(JobType::Batch, JOB, "1", 1, |group| {
        let wait = "while test -d $OUT -a ! -e $OUT/go; do sleep 0.02; done";
        run(group, &format!("cat local/input >>$OUT/story; {wait}; echo done >>$OUT/story"));
        group.tasks[0].extra.insert("DispatchPayload".into(), json!({"File": "input"}));
    });
    job.set_parameterized(Parameterized::default());
    let engine = open(directory);
    engine.jobs().submit(job).unwrap();
    let child = engine.jobs().dispatch(JOB, Dispatch::default().payload("well ")).unwrap().child.unwrap();
    eventually("it has begun", || story(directory) == "well ");
    drop(engine);
    fs::write(directory.join("go"), "").unwrap();
    eventually("it is done", || story(directory) == "well done\n");

    let engine = open(directory);
    assert_eq!(engine.within(PATIENCE).jobs().wait_finished(&child).unwrap().outcome, JobOutcome::Succeeded);
    assert_eq!(story(directory), "well done\n");
}

#[test]
fn a_sticky_disk_keeps_its_data_through_updates_and_sets_it_aside_when_the_job_stops() {
    let directory = tempfile::tempdir().unwrap();
    let (directory, mut expected) = (directory.path(), String::new());
    let engine = open(directory);
    for revision in ["1", "2", "3"] {
        let job = typed(JobType::Service, JOB, revision, 1, |group| {
            run(group, "cd $NOMAD_ALLOC_DIR/data; echo $REV >>seen; cp seen $OUT/story; exec sleep 100");
            group.ephemeral_disk.sticky = true;
        });
        engine.jobs().submit(job).unwrap();
        expected += &format!("{revision}\n");
        eventually("it has what came before", || story(directory) == expected);
    }
    engine.jobs().stop(JOB).unwrap();
    engine.within(PATIENCE).jobs().wait_stopped(JOB).unwrap();
    let aside =
        Vec::from_iter(fs::read_dir(directory.join("root/.kept")).unwrap().map(|it| it.unwrap().file_name()));
    assert!(matches!(&aside[..], [name] if name.to_string_lossy().contains("-aside+")), "{aside:?}");
}
