//! What becomes of a simulated task, as read from its command line.

use std::time::Duration;

use crate::model::job::{Hook, JobType, Task};

/// How long a command that exits at once runs.
pub(super) const INSTANT: Duration = Duration::from_millis(1);
/// How long batch work runs if its command line does not say.
const USUAL_WORK: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fate {
    KeepsRunning,
    /// It has done its work after this long.
    Completes(Duration),
    /// Each time it starts, it exits so, and needs a restart.
    Crashes(Exit),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Exit {
    pub(super) after: Duration,
    pub(super) code: i32,
}

/// What a command line says.
enum Script {
    Exits(Exit),
    /// It only sleeps, for this long.
    Sleeps(Duration),
    SleepsForEver,
    Unknown,
}

impl Fate {
    pub(super) fn of(kind: JobType, task: &Task) -> Self {
        let (hook, is_meant_to_end) = (task.runs_once_at(), task.is_meant_to_end(kind));
        match Script::of(task).unwrap_or(Script::Unknown) {
            _ if hook == Some(Hook::Poststop) => Self::Completes(Duration::ZERO),
            Script::Exits(exit) if exit.code != 0 || !is_meant_to_end => Self::Crashes(exit),
            _ if hook.is_some() => Self::Completes(Duration::ZERO),
            _ if !is_meant_to_end => Self::KeepsRunning,
            Script::Exits(Exit { after, .. }) | Script::Sleeps(after) => Self::Completes(after),
            Script::SleepsForEver => Self::KeepsRunning,
            Script::Unknown => Self::Completes(USUAL_WORK),
        }
    }
}

impl Script {
    fn of(task: &Task) -> Option<Self> {
        let command = task.config.get("command")?.as_str()?;
        let args = task.config.get("args").and_then(|args| args.as_array()).into_iter().flatten();
        let words: Vec<&str> = [command].into_iter().chain(args.filter_map(|arg| arg.as_str())).collect();
        let script = match words[..] {
            [shell, "-c", script, ..] if shell.ends_with("sh") => script.replace("&&", ";"),
            _ => words.join(" "),
        };
        let mut slept: Option<Duration> = None;
        for step in script.split([';', '\n']).filter(|step| !step.trim().is_empty()) {
            let mut words = step.split_whitespace();
            let code = match (words.next()?.rsplit('/').next()?, words.next()) {
                ("false", _) => 1,
                ("true", _) | ("exit", None) => 0,
                ("exit", Some(code)) => code.parse().ok()?,
                ("sleep", Some("inf" | "infinity")) => return Some(Self::SleepsForEver),
                ("sleep", Some(seconds)) => {
                    let nap = Duration::try_from_secs_f64(seconds.parse().ok()?).ok()?;
                    slept = Some(slept.unwrap_or_default().checked_add(nap)?);
                    continue;
                }
                _ => return None,
            };
            return Some(Self::Exits(Exit { after: slept.unwrap_or_default().checked_add(INSTANT)?, code }));
        }
        slept.map(|slept| Self::Sleeps(slept.max(INSTANT)))
    }
}
