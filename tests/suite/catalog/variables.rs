//! Variables: writing, reading, limits, and where their values may not appear.

use std::collections::BTreeMap;

use fleetcore::providers::MemoryJournal;
use fleetcore::*;

use super::{NOTHING, told};
use crate::world::{World, refusal};

const SECRET: &str = "hunter2";

fn items(value: &str) -> BTreeMap<String, String> {
    [("password".into(), value.into())].into()
}

#[test]
fn a_variable_is_set_replaced_and_removed_and_subscribers_hear_of_each_change() {
    let world = World::new();
    let (variables, events) = (world.variables(), world.subscribe(Interest::all()).unwrap());
    let (created, born) = (variables.set("default", "shop/db", items("a")).unwrap().index, world.now());
    world.pass(5);
    variables.set("other", "shop/db", items("b")).unwrap();
    assert_eq!(variables.set("default", "shop/db", items("a")).unwrap().index, created);
    assert_eq!(told(&events), ["default shop/db set", "other shop/db set"]);

    let replacement =
        BTreeMap::from([("é \n".to_string(), "\0\"ü".to_string()), ("empty".into(), String::new())]);
    let modified = variables.set("default", "shop/db", replacement.clone()).unwrap().index;
    let it = variables.get("default", "shop/db").unwrap();
    assert_eq!((it.items, it.create_index, it.modify_index), (replacement, created, modified));
    assert_eq!((it.created_at, it.modified_at), (born, world.now()));

    for _ in 0..2 {
        variables.remove("default", "shop/db").unwrap();
    }
    assert_eq!(told(&events), ["default shop/db set", "default shop/db removed"]);
    assert!(matches!(variables.get("default", "shop/db"), Err(Error::NotFound(_))));
    assert_eq!(variables.get("other", "shop/db").unwrap().items, items("b"));
    let resumed = world.subscribe(Interest::topics([Topic::Variables]).since(created)).unwrap();
    assert_eq!(told(&resumed), ["other shop/db set", "default shop/db removed"]);
}

#[test]
fn check_and_set_refuses_a_stale_index() {
    let world = World::new();
    let (variables, is_stale) = (world.variables(), |result| matches!(result, Err(Error::Stale(_))));
    assert!(is_stale(variables.set_if("default", "lock", items("a"), 1)));
    assert!(is_stale(variables.remove_if("default", "lock", 1)));
    variables.remove_if("default", "lock", 0).unwrap();
    let first = variables.set_if("default", "lock", items("a"), 0).unwrap().index;
    let second = variables.set_if("default", "lock", items("b"), first).unwrap().index;
    let events = world.subscribe(Interest::all()).unwrap();
    for stale in [0, first, second + 1] {
        assert!(is_stale(variables.set_if("default", "lock", items("b"), stale)));
        assert!(is_stale(variables.remove_if("default", "lock", stale)));
    }
    assert_eq!(told(&events), NOTHING);
    variables.remove_if("default", "lock", second).unwrap();
    variables.set_if("default", "lock", items("c"), 0).unwrap();
    assert!(is_stale(variables.set_if("default", "lock", items("d"), second)));
}

#[test]
fn they_are_listed_by_prefix_in_pages() {
    let world = World::new();
    for (namespace, path) in [("b", "app/1"), ("a", "app/2"), ("a", "app/1"), ("a", "apple"), ("a", "ap")] {
        world.variables().set(namespace, path, items(SECRET)).unwrap();
    }
    let page = |filter| {
        let page = world.variables().list(filter).unwrap();
        (
            Vec::from_iter(page.items.iter().map(|it| format!("{}:{}", it.namespace, it.path))).join(" "),
            page.next,
        )
    };
    assert_eq!(page(NameFilter::namespace("a").prefix("app")), ("a:app/1 a:app/2 a:apple".into(), None));
    let filter = NameFilter::all().prefix("app/").limit(2);
    let (first, next) = page(filter.clone());
    world.variables().remove("a", "app/2").unwrap();
    assert_eq!((&*first, page(filter.after(next.unwrap()))), ("a:app/1 a:app/2", ("b:app/1".into(), None)));
}

#[test]
fn a_wrong_name_or_size_is_refused_with_its_cause() {
    let world = World::new();
    let set = |namespace: &str, path: &str, items| world.variables().set(namespace, path, items);
    for path in
        ["a.b/C-d_e~1", "nomad/jobs", "nomad/jobs/a/b/c", "nomad/job-templates/a", "nomads", &"x".repeat(128)]
    {
        set("default", path, items("a")).unwrap();
    }
    for (path, cause) in [
        ("", "is empty"),
        ("a b", "only ASCII letters"),
        ("a@b", "only ASCII letters"),
        ("/a", "slash"),
        ("a//b", "slash"),
        ("a/../b", ". or .."),
        ("nomad", "reserved"),
        ("nomad/other", "reserved"),
        (&"x".repeat(129), "at most 128 bytes"),
    ] {
        assert!(refusal(set("default", path, items("a"))).contains(cause), "{path}");
    }
    for namespace in ["", "a/b", "a\n", &"x".repeat(256)] {
        assert!(refusal(set(namespace, "a", items("a"))).contains("namespace"), "{namespace}");
    }
    let largest = "x".repeat((64 << 10) - "password".len());
    set("default", "a", items(&largest)).unwrap();
    assert!(
        matches!(set("default", "a", items(&(largest + "x"))), Err(Error::Limit(it)) if it.contains("64 KiB"))
    );
    for items in [BTreeMap::new(), [(String::new(), "a".into())].into()] {
        assert!(refusal(set("default", "a", items)).contains("at least one item"));
    }
}

#[test]
fn together_they_have_a_limit_below_which_room_comes_back() {
    let (world, largest) = (World::new(), "x".repeat((64 << 10) - "password".len()));
    let set = |path: &str, value: &str| world.variables().set("default", path, items(value));
    (0..2048).for_each(|number| drop(set(&number.to_string(), &largest).unwrap()));
    assert!(matches!(set("more", "a"), Err(Error::Limit(it)) if it.contains("128 MiB")));
    set("0", "a").unwrap();
    set("more", "a").unwrap();
}

#[test]
fn values_are_in_no_event_listing_error_or_debug_output() {
    let world = World::new();
    let events = world.subscribe(Interest::all()).unwrap();
    world.variables().set("default", "db", items(SECRET)).unwrap();
    let (event, export) = (events.try_next().unwrap().unwrap(), world.export().unwrap());
    let import = |from: &str, to: &str| refusal(Engine::builder().import(export.replace(from, to)).open());
    let stored = format!("{{\"password\":\"{SECRET}\"}}");
    let seen = [
        format!("{event:?} {}", serde_json::json!([event, world.changes(0, 0).unwrap()])),
        serde_json::json!(world.variables().list(NameFilter::all()).unwrap()).to_string(),
        format!("{:?}", world.variables().get("default", "db").unwrap()),
        refusal(world.variables().set_if("default", "db", items(SECRET), 0)),
        refusal(world.variables().set("default", "db", items(&SECRET.repeat(10_000)))),
        import(&stored, &format!("\"{SECRET}\"")),
        import(&stored, &format!("{{\"\":\"{SECRET}\"}}")),
        import(&stored, "{\"pin\":424242}"),
    ];
    assert!(seen.iter().all(|text| !text.contains(SECRET) && !text.contains("424242")), "{seen:#?}");
    assert!(seen[7].contains("items must be an object of strings"), "{}", seen[7]);
}

#[test]
fn an_import_refuses_what_could_not_have_been_set() {
    let world = World::new();
    for path in ["first", "second"] {
        world.variables().set("default", path, items("a")).unwrap();
    }
    for (path, cause) in [("first", "another record has the variable path"), ("a b", "only ASCII letters")] {
        let edited = world.export().unwrap().replace("second", path);
        assert!(refusal(Engine::builder().import(edited).open()).contains(cause), "{path}");
    }
}

#[test]
fn they_are_followed_and_reopened_and_an_old_value_leaves_the_journal_within_an_hour() {
    let journal = MemoryJournal::shared();
    let named = |name: &str| {
        Engine::builder().journal(journal.clone()).configure(|it| it.leadership.name = name.into())
    };
    let (leader, follower) = (World::with(named("a"), &[1]), World::with(named("b"), &[]));
    leader.variables().set("default", "db", items(SECRET)).unwrap();
    follower.pass(1);
    assert_eq!(follower.variables().get("default", "db").unwrap().items, items(SECRET));
    leader.variables().remove("default", "db").unwrap();
    leader.variables().set("default", "db", items("new")).unwrap();
    follower.pass(1);
    let expected = leader.variables().get("default", "db").unwrap();
    assert_eq!(follower.variables().get("default", "db").unwrap(), expected);
    assert!(matches!(follower.variables().remove("default", "db"), Err(Error::NotLeader(_))));
    drop(follower);

    let is_stored =
        || journal.read(1).unwrap().iter().any(|it| String::from_utf8_lossy(&it.bytes).contains(SECRET));
    assert!(is_stored());
    leader.pass(3601);
    assert!(!is_stored());
    drop(leader);
    assert_eq!(World::with(named("c"), &[]).variables().get("default", "db").unwrap(), expected);
}
