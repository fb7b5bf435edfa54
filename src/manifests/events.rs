//! What events say of a pod, where its own status is silent.

use serde_json::Value;

use super::object::Object;

/// The reasons of the warnings that keep a scheduled pod from having containers.
const SETUP_FAILURES: [&str; 7] = [
    "FailedAttachVolume",
    "FailedCreatePodContainer",
    "FailedCreatePodSandBox",
    "FailedMapVolume",
    "FailedMount",
    "FailedPrepareDynamicResources",
    "NetworkNotReady",
];

/// When an event last happened. The times are RFC 3339 in UTC, so to the second they sort as text.
pub(crate) fn time(event: &Value) -> &str {
    let times = [&event["series"]["lastObservedTime"], &event["lastTimestamp"], &event["eventTime"]];
    to_the_second(times.into_iter().find_map(Value::as_str).unwrap_or_default())
}

fn to_the_second(time: &str) -> &str {
    time.get(..19).unwrap_or(time)
}

pub(crate) fn latest<'a>(events: impl IntoIterator<Item = &'a Value>) -> Option<&'a Value> {
    events.into_iter().max_by_key(|event| time(event))
}

/// Of a pod's events, the last failure to make its sandbox or to mount its volumes.
pub(crate) fn setup_failure<'a>(events: &[&'a Value]) -> Option<&'a Value> {
    latest(events.iter().copied().filter(|event| SETUP_FAILURES.contains(&event["reason"].text())))
}

/// Of a pod's events, the failed probes of one container during `run`, which is a state of it.
pub(crate) fn probe_failures<'a>(
    events: &[&'a Value],
    container: &str,
    run: &Value,
) -> impl Iterator<Item = &'a Value> {
    let path_end = format!("{{{container}}}");
    let [start, end] = ["startedAt", "finishedAt"].map(|key| to_the_second(run[key].text()));
    events.iter().copied().filter(move |event| {
        event["reason"] == "Unhealthy"
            && event["involvedObject"]["fieldPath"].text().ends_with(&path_end)
            && start <= time(event)
            && (end.is_empty() || time(event) <= end)
    })
}
