//! What an allocation keeps of its tasks' lives.

use fleetcore::{Report, TaskState, TaskStatus};

use crate::world::{World, job, seconds};

#[test]
fn a_task_has_its_start_its_exit_and_its_last_ten_events() {
    let world = World::new();
    world.submit(job("a", 1, |_| {}));
    let (id, began) = (world.id(0, 0), world.now());
    let report = |status, restarts, exit_code, message: &str| {
        let mut state = TaskState::new("main", status);
        (state.restarts, state.exit_code, state.message) = (restarts, exit_code, message.into());
        world.report(Report::new(id).task(state));
        world.pass(1);
        world.allocation(id).tasks.remove(0)
    };
    let first = report(TaskStatus::Running, 0, None, "");
    assert_eq!((first.started_at, first.finished_at, first.exit_code), (Some(began), None, None));
    assert_eq!(report(TaskStatus::Running, 0, None, ""), first);

    report(TaskStatus::Pending, 0, Some(3), "exited with code 3");
    let again = report(TaskStatus::Running, 1, None, "");
    assert_eq!((again.started_at, again.exit_code), (Some(began + seconds(3)), Some(3)));
    let story =
        Vec::from_iter(again.events.iter().map(|it| (it.at.since(began).as_secs(), it.status, &*it.message)));
    let exit = (2, TaskStatus::Pending, "exited with code 3");
    assert_eq!(story, [(0, TaskStatus::Running, ""), exit, (3, TaskStatus::Running, "")]);

    for restarts in 2..20 {
        report(TaskStatus::Running, restarts, None, "");
    }
    let last = report(TaskStatus::Failed, 19, Some(1), &"é".repeat(1000));
    assert_eq!((last.events.len(), last.events[9].message.len()), (10, 512));
    assert_eq!((last.started_at, last.finished_at), (Some(began + seconds(21)), Some(began + seconds(22))));
    world.import_own_export();
}
