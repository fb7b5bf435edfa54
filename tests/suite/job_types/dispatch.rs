use fleetcore::job::{Parameterized, PayloadRule, Periodic};
use fleetcore::{Dispatch, Filter, Job, JobOutcome, JobType};

use crate::world::{JOB, World, refusal, typed};

fn parameterized(payload: PayloadRule) -> Job {
    let (mut job, mut rules) = (typed(JobType::Batch, JOB, "1", 1, |_| {}), Parameterized::default());
    (rules.payload, rules.meta_required, rules.meta_optional) =
        (payload, vec!["input".into()], vec!["mode".into()]);
    job.meta.insert("mode".into(), "on ${node.unique.id}".into());
    job.set_parameterized(rules);
    job
}

fn request() -> Dispatch {
    Dispatch::default().meta("input", "${NOMAD_ALLOC_ID}")
}

#[test]
fn a_dispatch_runs_a_child_with_its_meta_and_payload() {
    let world = World::new();
    world.submit(parameterized(PayloadRule::Optional));
    assert!(world.allocations().list(Filter::all()).unwrap().items.is_empty());
    let mut request = request().payload([0, 255, 10]);
    (request.id_prefix, request.priority) = ("run".into(), 70);
    let child = world.jobs().dispatch(JOB, request).unwrap().child.unwrap();
    let random = child.id.strip_prefix("app/dispatch-run-1767225600-").unwrap();
    assert!(random.len() == 8 && u32::from_str_radix(random, 16).is_ok(), "{random}");

    let it = world.machines().assignments("m0").unwrap().items.remove(0);
    let environment = it.environment(&it.group().tasks[0]);
    assert_eq!(
        [&environment["NOMAD_META_input"], &environment["NOMAD_META_mode"]],
        ["${NOMAD_ALLOC_ID}", "on m0"]
    );
    assert_eq!((it.job.dispatched_payload(), it.job.priority), (vec![0, 255, 10], 70));
    assert!(it.job.is_dispatched() && it.job.parameterized().is_some());
    assert!(refusal(world.jobs().dispatch(&child, self::request())).ends_with("it is not parameterized"));
    assert!(refusal(world.jobs().submit(Job::clone(&it.job))).contains("only a dispatch sets it"));
    world.complete(it.allocation.id);
    assert_eq!(world.jobs().wait_finished(&child).unwrap().outcome, JobOutcome::Succeeded);
    world.import_own_export();
}

#[test]
fn a_dispatch_that_breaks_the_jobs_rules_is_refused() {
    let with = |edit: fn(&mut Dispatch)| {
        let mut request = request();
        edit(&mut request);
        request
    };
    for (rule, request, cause) in [
        (PayloadRule::Required, request(), "requires a payload"),
        (PayloadRule::Forbidden, request().payload("x"), "forbids a payload"),
        (PayloadRule::Optional, request().payload([1; 16_385]), "may have at most 16384 bytes; got 16385"),
        (PayloadRule::Optional, Dispatch::default(), "was not given the required meta \"input\""),
        (PayloadRule::Optional, request().meta("other", "1"), "does not take the meta \"other\""),
        (PayloadRule::Optional, request().meta("mode", "a\0b"), "contains a NUL character"),
        (PayloadRule::Optional, with(|it| it.id_prefix = "../x".into()), "a space or a control character"),
        (PayloadRule::Optional, with(|it| it.priority = 101), "from 1 to 100; got 101"),
    ] {
        let world = World::new();
        world.submit(parameterized(rule));
        let message = refusal(world.jobs().dispatch(JOB, request));
        assert!(message.ends_with(cause), "{message}");
        assert_eq!(world.jobs().list(Filter::all()).unwrap().items.len(), 1);
    }
}

#[test]
fn a_repeated_token_gives_the_first_child_for_as_long_as_it_is_kept() {
    let world = World::new();
    world.submit(parameterized(PayloadRule::Optional));
    let dispatch =
        |mode| world.jobs().dispatch(JOB, request().meta("mode", mode).idempotency_token("t")).unwrap();
    let first = dispatch("a");
    world.complete(world.allocations().list(Filter::all()).unwrap().items[0].id);
    assert_eq!((dispatch("b").child, dispatch("b").evaluation), (first.child.clone(), None));
    world.pass(4 * 3600);
    assert_eq!(world.summary().children.dead, 0);
    assert_ne!(dispatch("b").child, first.child);
    world.jobs().stop(JOB).unwrap();
    assert!(refusal(world.jobs().dispatch(JOB, request())).ends_with("it is stopped"));
}

#[test]
fn with_a_schedule_too_each_dispatched_child_is_a_periodic_parent() {
    let (world, mut job) = (World::new(), parameterized(PayloadRule::Optional));
    job.set_periodic(Periodic::new("@hourly"));
    world.submit(job);
    world.pass(7200);
    assert!(refusal(world.jobs().launch(JOB)).ends_with("sleeps until it is dispatched"));
    let commit = world.jobs().dispatch(JOB, request()).unwrap();
    world.pass(3600);
    let child = world.jobs().get(commit.child.unwrap()).unwrap();
    assert_eq!((commit.evaluation, child.allocations, child.children.running), (None, 0, 1));
    assert_eq!(world.summary().children.running, 1);
    world.import_own_export();
}
