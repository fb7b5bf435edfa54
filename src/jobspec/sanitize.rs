//! Refuses the values that a job file can hold and a [`Job`](crate::Job) cannot: negative counts,
//! unknown words and the like. Everything else is left to the job's own validation.

use std::str::FromStr;

use serde_json::Value;

use super::delivery::percentage;
use super::schema::{Field, Kind};
use crate::model::Error;
use crate::model::job::{
    Bounded, ChangeMode, DelayFunction, HealthCheck, Hook, OnUpdate, PayloadRule, Reconcile, RestartMode,
    percent_complaint,
};
use crate::model::text::quoted;

/// Why `field` of a block of the shape `shape` cannot be `value`.
pub(super) fn refusal(shape: &str, field: &Field, value: &Value) -> Option<String> {
    match (field.kind, value) {
        (Kind::Amount, Value::String(text)) => {
            percentage(text).is_none().then(|| percent_complaint(quoted(text)))
        }
        (_, Value::String(word)) if !word.is_empty() => word_refusal(shape, field.json, word),
        (Kind::Time | Kind::OptTime, _) if value.as_i64()? < 0 => Some(negative_duration(shape, field.json)),
        (Kind::Int | Kind::OptInt | Kind::Amount, _) => number_refusal(shape, field.json, value.as_i64()?),
        _ => None,
    }
}

fn word_refusal(shape: &str, field: &str, word: &str) -> Option<String> {
    fn unless<T: FromStr<Err = Error>>(word: &str, complaint: &str, words: &str) -> Option<String> {
        T::from_str(word).is_err().then(|| format!("{complaint}: {}; use {words}", quoted(word)))
    }
    match (shape, field) {
        ("UPDATE", "HealthCheck") => {
            unless::<HealthCheck>(word, "Invalid health check given", "checks, task_states or manual")
        }
        ("MIGRATE", "HealthCheck") => {
            unless::<HealthCheck>(word, "Invalid HealthCheck", "checks or task_states")
        }
        ("RESTART", "Mode") => unless::<RestartMode>(word, "Unsupported restart mode", "fail or delay"),
        ("RESCHEDULE", "DelayFunction") => {
            unless::<DelayFunction>(word, "Invalid delay function", "constant, exponential or fibonacci")
        }
        ("LIFECYCLE", "Hook") => {
            unless::<Hook>(word, "Invalid lifecycle hook", "prestart, poststart or poststop")
        }
        ("PARAMETERIZED", "Payload") => {
            unless::<PayloadRule>(word, "Invalid payload", "optional, required or forbidden")
        }
        ("DISCONNECT", "Reconcile") => {
            let words = "best_score, keep_original, keep_replacement or longest_running";
            unless::<Reconcile>(word, "Invalid reconcile", words)
        }
        ("TEMPLATE", "ChangeMode") => {
            unless::<ChangeMode>(word, "Invalid change mode", "restart, signal, script or noop")
        }
        ("SERVICE" | "CHECK", "OnUpdate") => {
            unless::<OnUpdate>(word, "Invalid on_update", "require_healthy, ignore_warnings or ignore")
        }
        _ => None,
    }
}

fn negative_duration(shape: &str, field: &str) -> String {
    match (shape, field) {
        ("UPDATE", "MinHealthyTime") => "Minimum healthy time may not be less than zero".into(),
        ("UPDATE", "HealthyDeadline") => "Healthy deadline must be greater than zero".into(),
        ("UPDATE", "ProgressDeadline") => "Progress deadline must be zero or greater".into(),
        ("UPDATE", "Stagger") => "Stagger must be greater than zero".into(),
        (_, "KillTimeout" | "ShutdownDelay") => format!("{field} must be a positive value"),
        _ => format!("{field} can't be negative"),
    }
}

fn number_refusal(shape: &str, field: &str, number: i64) -> Option<String> {
    let fits = match (shape, field) {
        ("RESOURCES", "MemoryMaxMB") | ("TEMPLATE", _) => true,
        ("DEVICE", "Share") => (1..=1000).contains(&number),
        ("PORT", "Value") => u16::try_from(number).is_ok(),
        ("PORT", "To") | ("AFFINITY", "Weight") => i32::try_from(number).is_ok(),
        _ => u32::try_from(number).is_ok(),
    };
    if fits {
        return None;
    }
    Some(match (shape, field, number < 0) {
        ("GROUP", "Count", true) => "Task group count can't be negative".into(),
        ("GROUP", "Count", false) => Bounded::Count.complaint(number),
        ("UPDATE", "MaxParallel", true) => format!("Max parallel can not be less than zero: {number} < 0"),
        ("UPDATE", "Canary", true) => format!("Canary count can not be less than zero: {number} < 0"),
        ("RESOURCES", "CPU", true) => Bounded::Cpu.complaint(number),
        ("RESOURCES", "MemoryMB", true) => Bounded::Memory.complaint(number),
        ("DEVICE", "Share", _) => format!("Device share is in thousandths, from 1 to 1000; got {number}"),
        ("JOB", "Priority", _) => Bounded::Priority.complaint(number),
        ("PORT", "Value", _) => format!("port number must be between 0 and 65535; got {number}"),
        ("PORT", "To", _) => Bounded::MappedPort.complaint(number),
        ("AFFINITY", "Weight", _) => Bounded::AffinityWeight.complaint(number),
        ("SPREAD", "Weight", _) => Bounded::SpreadWeight.complaint(number),
        (.., true) => format!("{field} can't be negative; got {number}"),
        (.., false) => format!("{field} must be at most {}; got {number}", u32::MAX),
    })
}
