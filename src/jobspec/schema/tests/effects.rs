//! Who acts on each block and attribute that the reader knows, and the manual's page that says so.
//!
//! The table of [kept keys](crate::model::job::kept) speaks for those. This has the rest: the fields of a job's
//! own types, and the insides of the kept blocks that the engine reads.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use Actor::*;

use super::{Field, JOB, Kind, Shape};
use crate::model::job::kept::{Actor, Place, STAGGER};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference/job-settings.md");
/// The page's own words end here.
const HEADING: &str = "| In | Engine | Runner | Runner, or refused | Describes |\n";

/// A shape, who acts, and on which of its fields, by their names in JSON.
const FIELDS: &[(&str, Actor, &str)] = &[
    ("JOB", Engine, "Region Namespace ID Name Type Priority Datacenters NodePool Meta Payload"),
    ("GROUP", Engine, "Name Count Meta"),
    ("GROUP", Runner, "ShutdownDelay"),
    ("TASK", Engine, "Name Driver Meta"),
    ("TASK", Runner, "User Config Env KillTimeout KillSignal ShutdownDelay Leader"),
    (
        "UPDATE",
        Engine,
        "MaxParallel HealthCheck MinHealthyTime HealthyDeadline ProgressDeadline Canary AutoRevert",
    ),
    ("UPDATE", Engine, "AutoPromote MaxParallelPercent CanaryPercent MaxSurge MaxSurgePercent After"),
    ("UPDATE", NoEffect(STAGGER), "Stagger"),
    ("STEP", Engine, "Percent Bake Approval"),
    ("ANALYSIS", Engine, "Name Args Interval Timeout Passes MaxFailures MaxErrors"),
    ("WAVE", Engine, "Attribute Order Bake"),
    ("MIGRATE", Engine, "MaxParallel HealthCheck MinHealthyTime HealthyDeadline"),
    ("RESTART", Runner, "Interval Attempts Delay Mode RenderTemplates"),
    ("RESCHEDULE", Engine, "Attempts Interval Delay DelayFunction MaxDelay Unlimited"),
    ("EPHEMERAL_DISK", Engine, "Sticky SizeMB"),
    ("EPHEMERAL_DISK", Runner, "Migrate"),
    ("LIFECYCLE", Runner, "Hook Sidecar"),
    ("RESOURCES", Engine, "CPU Cores MemoryMB"),
    ("RESOURCES", Runner, "MemoryMaxMB"),
    ("NETWORK", Runner, "Mode Hostname"),
    ("PORT", Engine, "Label Value HostNetwork"),
    ("PORT", Runner, "To"),
    ("SERVICE", Engine, "Provider OnUpdate Name PortLabel Tags CanaryTags Meta CanaryMeta AddressMode"),
    ("CHECK", Engine, "Name OnUpdate"),
    ("CHECK", Runner, "Type Command Args Path PortLabel Interval Timeout Method"),
    ("CONSTRAINT", Engine, "LTarget RTarget Operand"),
    ("AFFINITY", Engine, "LTarget RTarget Operand Weight"),
    ("SPREAD", Engine, "Attribute Weight"),
    ("TARGET", Engine, "Value Percent"),
    ("PERIODIC", Engine, "Enabled Spec Specs SpecType ProhibitOverlap TimeZone"),
    ("PARAMETERIZED", Engine, "Payload MetaRequired MetaOptional"),
    ("DISCONNECT", Engine, "LostAfter Replace Reconcile"),
    ("DISCONNECT", RunnerOrRefused, "StopOnClientAfter"),
    ("GROUP_SCALING", Engine, "Min Max"),
    ("GROUP_SCALING", Description, "Policy Enabled Type"),
    ("DEVICE", Engine, "Name Count Share"),
    ("VOLUME", Engine, "Name Type Source ReadOnly"),
    ("VOLUME", RunnerOrRefused, "Sticky AccessMode AttachmentMode MountOptions PerAlloc"),
];

fn place_of(shape: &Shape) -> Option<Place> {
    use Place::*;
    let mut places = [Job, Group, Task, Resources, Network, Port, Service, Check].into_iter();
    places.find(|place| format!("{place:?}").to_uppercase() == shape.name)
}

fn inside(field: &Field) -> Option<&'static Shape> {
    match field.kind {
        Kind::One(shape) | Kind::Many(shape) | Kind::Keyed(shape) => Some(shape),
        _ => None,
    }
}

/// Each block in the order in which it is first met, by its name in HCL, with who acts on its fields.
type Blocks = Vec<(&'static str, &'static Shape, Vec<(&'static Field, Actor)>)>;

fn visit(name: &'static str, shape: &'static Shape, blocks: &mut Blocks) {
    if blocks.iter().any(|(_, known, _)| known.name == shape.name) {
        return;
    }
    let at = blocks.len();
    blocks.push((name, shape, Vec::new()));
    // The reader drops what a Nomad server adds, and rewrites what only HCL has.
    for field in
        shape.fields.iter().filter(|it| it.in_json() && !matches!(it.kind, Kind::Server | Kind::Ignored))
    {
        let kept = place_of(shape).and_then(|place| place.rows().find(|row| row.key == field.json));
        let listed = FIELDS
            .iter()
            .filter(|(of, _, names)| *of == shape.name && names.split(' ').any(|it| it == field.json));
        let actors = Vec::from_iter(kept.map(|row| row.actor).into_iter().chain(listed.map(|it| it.1)));
        let has_own_rows = inside(field).is_some_and(|inner| FIELDS.iter().any(|it| it.0 == inner.name));
        let is_settled = match actors[..] {
            [] => has_own_rows,
            [Engine] => has_own_rows || inside(field).is_none(),
            [_] => true,
            _ => false,
        };
        assert!(is_settled, "say once who acts on {} of {}, or on each of its parts", field.json, shape.name);
        blocks[at]
            .2
            .extend(actors.first().filter(|it| **it != Engine || !has_own_rows).map(|actor| (field, *actor)));
        if let Some(inner) = inside(field).filter(|_| has_own_rows) {
            visit(if inner.name == "PORT" { "port" } else { field.hcl }, inner, blocks);
        }
    }
}

fn blocks() -> Blocks {
    let mut blocks = Vec::new();
    visit("job", &JOB, &mut blocks);
    blocks
}

fn tables() -> String {
    let (mut text, mut reasons) =
        (format!("{HEADING}|---|---|---|---|---|\n"), BTreeMap::<_, BTreeSet<_>>::new());
    let name = |field: &Field| if field.hcl.is_empty() { field.json } else { field.hcl };
    for (block, shape, fields) in blocks() {
        // A label is no attribute, and JSON spells a percentage as a field of its own.
        let fields = fields.into_iter().filter(|(it, _)| !it.hcl.is_empty() || shape.name == "JOB");
        let fields = Vec::from_iter(fields);
        let cell = |actor| {
            let names =
                fields.iter().filter(|(_, own)| *own == actor).map(|(field, _)| format!("`{}`", name(field)));
            Vec::from_iter(names).join(", ")
        };
        let cells = [Engine, Runner, RunnerOrRefused, Description].map(cell);
        writeln!(text, "| `{block}` | {} |", cells.join(" | ")).unwrap();
        for (field, actor) in &fields {
            let (NoEffect(why) | Refused(why)) = *actor else { continue };
            let reason = (matches!(actor, Refused(_)), why);
            reasons.entry(reason).or_default().insert(format!("`{block}.{}`", name(field)));
        }
    }
    for (is_refused, heading) in [(false, "No effect, with a warning"), (true, "Refused")] {
        write!(text, "\n| {heading} | Because |\n|---|---|\n").unwrap();
        for ((_, why), names) in reasons.iter().filter(|((refused, _), _)| *refused == is_refused) {
            writeln!(text, "| {} | {why} |", Vec::from_iter(names.iter().map(String::as_str)).join(", "))
                .unwrap();
        }
    }
    text
}

fn page() -> String {
    let old = std::fs::read_to_string(PAGE).unwrap();
    format!("{}{}", old.split_once(HEADING).expect("the page has its table").0, tables())
}

#[test]
fn every_setting_has_someone_who_acts_on_it_and_no_row_is_left_over() {
    let blocks = blocks();
    for (shape, _, names) in FIELDS {
        let (.., fields) = blocks.iter().find(|(_, it, _)| it.name == *shape).expect(shape);
        for name in names.split(' ') {
            assert!(fields.iter().any(|(field, _)| field.json == name), "{shape} has no field {name}");
        }
    }
}

#[test]
fn the_manuals_page_is_current() {
    assert!(std::fs::read_to_string(PAGE).unwrap() == page(), "{PAGE} is stale: run make generate");
}

#[test]
#[ignore = "make generate runs it"]
fn write_the_files() {
    std::fs::write(PAGE, page()).unwrap();
}
