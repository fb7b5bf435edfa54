//! Where a group is among its steps and waves, and how it moves on.

use serde::{Deserialize, Serialize};

use super::job::{Analysis, Group, Step, go_duration, share};
use super::{GroupProgress, Timestamp, is_default, word_enum};

word_enum! {
    /// What a group's present step does.
    StepKind {
        /// None has begun, since the group waits for others.
        Pending = "pending",
        /// It brings allocations to the new version.
        Percent = "percent",
        /// It waits for time to pass.
        Bake = "bake",
        /// It asks the analyzer.
        Analysis = "analysis",
        /// It waits for a promotion.
        Approval = "approval",
        /// All have ended or were skipped, and the rest of the group rolls.
        Done = "done",
    }
}

/// Where a group is among its steps.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct StepProgress {
    /// The step's place in the list, from 1. It is 0 before the first, and `total + 1` after the last.
    pub number: u32,
    /// How many steps there are.
    pub total: u32,
    /// What the step does.
    pub kind: StepKind,
    /// The share of the group's traffic that the deployment's version is meant to get. It is zero
    /// once the deployment has failed or is cancelled.
    pub traffic_percent: u32,
    /// How many allocations may run that version.
    pub target: u32,
    /// When the bake ends, or the analyzer is asked next. Resuming adds the length of a pause.
    #[serde(skip_serializing_if = "is_default")]
    pub due_at: Option<Timestamp>,
    /// How often the analyzer has answered pass in this step.
    #[serde(skip_serializing_if = "is_default")]
    pub passes: u32,
    /// How often it has answered fail.
    #[serde(skip_serializing_if = "is_default")]
    pub failures: u32,
    /// How often it has answered wait.
    #[serde(skip_serializing_if = "is_default")]
    pub waits: u32,
    /// How often it has had an error or timed out.
    #[serde(skip_serializing_if = "is_default")]
    pub errors: u32,
    /// What it said last, or why a bake stands still.
    #[serde(skip_serializing_if = "is_default")]
    pub reason: String,
}

impl StepProgress {
    /// Before the first step, with `arrived` allocations that need no replacing.
    pub(crate) fn pending(group: &Group, arrived: u32) -> Self {
        let traffic_percent =
            (u64::from(arrived) * 100).checked_div(group.count.into()).unwrap_or(0).min(100);
        Self {
            total: group.update.steps.len() as u32,
            traffic_percent: traffic_percent as u32,
            ..Self::default()
        }
    }

    /// The step that it is at.
    pub(crate) fn step<'a>(&self, group: &'a Group) -> Option<&'a Step> {
        group.update.steps.get((self.number as usize).checked_sub(1)?)
    }

    /// The analysis that it is at.
    pub(crate) fn analysis<'a>(&self, group: &'a Group) -> Option<&'a Analysis> {
        if let Some(Step::Analysis(analysis)) = self.step(group) { Some(analysis) } else { None }
    }

    /// The next step, as it begins at `now`.
    pub(crate) fn next(&self, group: &Group, now: Timestamp) -> Self {
        let Self { number, total, traffic_percent, target, .. } = *self;
        let next = Self { number: number.min(total) + 1, total, traffic_percent, target, ..Self::default() };
        let raised = |kind, percent: u32| Self {
            kind,
            traffic_percent: percent.max(traffic_percent),
            target: share(group.count, percent),
            ..next.clone()
        };
        match next.step(group) {
            Some(Step::Percent(percent)) => raised(StepKind::Percent, *percent),
            Some(Step::Bake(time)) => Self { kind: StepKind::Bake, due_at: Some(now + *time), ..next },
            Some(Step::Analysis(it)) => {
                Self { kind: StepKind::Analysis, due_at: Some(now + it.interval), ..next }
            }
            Some(Step::Approval) => Self { kind: StepKind::Approval, ..next },
            None => raised(StepKind::Done, 100),
        }
    }

    /// This bake, whose time ran out with allocations ailing.
    pub(crate) fn until_recovery(&self) -> Self {
        Self { due_at: None, reason: "waiting for new allocations to mend".into(), ..self.clone() }
    }

    pub(crate) fn awaits_recovery(&self) -> bool {
        self.kind == StepKind::Bake && !self.reason.is_empty()
    }

    /// The same step, as it begins afresh at `now`.
    pub(crate) fn again(&self, group: &Group, now: Timestamp) -> Self {
        Self { number: self.number.saturating_sub(1), ..self.clone() }.next(group, now)
    }

    pub(crate) fn describe(&self, group: &Group) -> Option<String> {
        let what = match self.step(group)? {
            Step::Percent(percent) => format!("rolling to {percent}% ({} of {})", self.target, group.count),
            Step::Bake(time) if self.awaits_recovery() => {
                format!("{}, to bake for {} again", self.reason, go_duration(*time))
            }
            Step::Bake(time) => format!("baking for {}", go_duration(*time)),
            Step::Approval => "awaiting approval".into(),
            Step::Analysis(it) => {
                let borne =
                    [(self.failures, it.max_failures, "failures"), (self.errors, it.max_errors, "errors")];
                let borne = borne
                    .iter()
                    .filter(|it| it.0 > 0)
                    .map(|(had, most, what)| format!(", {had}/{most} {what}"));
                let reason =
                    if self.reason.is_empty() { String::new() } else { format!(": {}", self.reason) };
                let (name, borne) = (&it.name, String::from_iter(borne));
                format!("analysis {name:?} has {}/{} passes{borne}{reason}", self.passes, it.passes)
            }
        };
        Some(format!("step {} of {}: {what}", self.number, self.total))
    }
}

word_enum! {
    /// What a group's present wave does.
    WaveStatus {
        /// None has begun.
        Pending = "pending",
        /// Its allocations are being replaced.
        Rolling = "rolling",
        /// They are healthy, and the next wave waits for time to pass.
        Baking = "baking",
        /// All have ended or were skipped.
        Done = "done",
    }
}

/// Where a group is among its waves.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct WaveProgress {
    /// Which wave it is, from 1. It is 0 before the first.
    pub number: u32,
    /// How many there are, once the first has begun.
    pub total: u32,
    /// What the wave does.
    pub status: WaveStatus,
    /// The attribute's value on its machines; none if they lack it.
    #[serde(skip_serializing_if = "is_default")]
    pub value: Option<String>,
    /// When the bake ends. Resuming adds the length of a pause.
    #[serde(skip_serializing_if = "is_default")]
    pub due_at: Option<Timestamp>,
}

impl WaveProgress {
    /// Whether one wave is the present one.
    pub(crate) fn is_open(&self) -> bool {
        matches!(self.status, WaveStatus::Rolling | WaveStatus::Baking)
    }

    fn describe(&self, group: &Group) -> Option<String> {
        let waves = group.update.waves.as_ref().filter(|_| self.is_open())?;
        let value = self.value.as_ref().map_or("is not set".into(), |value| format!("= {value:?}"));
        let baking =
            self.due_at.map(|_| format!(", baking for {}", go_duration(waves.bake))).unwrap_or_default();
        Some(format!("wave {} of {}: {} {value}{baking}", self.number, self.total, waves.attribute))
    }
}

impl GroupProgress {
    /// Gives an entering group its steps and waves. `arrived` allocations need no replacing.
    pub(crate) fn stage(&mut self, group: &Group, arrived: u32, now: Timestamp) {
        self.wave = group.update.waves.as_ref().map(|_| WaveProgress::default());
        if !group.update.steps.is_empty() {
            let pending = StepProgress::pending(group, arrived);
            self.step = Some(if self.is_waiting() { pending } else { pending.next(group, now) });
        }
    }

    pub(crate) fn is_waiting(&self) -> bool {
        !self.waits_for.is_empty()
    }

    /// Its step, unless they are over.
    pub(crate) fn open_step(&self) -> Option<&StepProgress> {
        self.step.as_ref().filter(|it| it.kind != StepKind::Done)
    }

    /// Its wave, unless they are over.
    pub(crate) fn open_wave(&self) -> Option<&WaveProgress> {
        self.wave.as_ref().filter(|it| it.status != WaveStatus::Done)
    }

    /// Whether it entered with canaries, steps or waves.
    pub(crate) fn has_gates(&self) -> bool {
        self.desired_canaries > 0 || self.step.is_some() || self.wave.is_some()
    }

    /// Whether other groups, steps or waves still limit it.
    pub(crate) fn is_staged(&self) -> bool {
        self.is_waiting() || self.open_step().is_some() || self.open_wave().is_some()
    }

    /// Whether it is at a step that waits for a promotion.
    pub fn awaits_approval(&self) -> bool {
        self.step.as_ref().is_some_and(|it| it.kind == StepKind::Approval)
    }

    /// Whether it stands still on purpose, so that its progress deadline does not run.
    pub(crate) fn is_resting(&self) -> bool {
        self.is_waiting()
            || self.awaits_approval()
            || self.step.as_ref().is_some_and(|it| it.kind == StepKind::Bake && !it.awaits_recovery())
            || self.wave.as_ref().is_some_and(|it| it.status == WaveStatus::Baking)
    }

    /// Begins the next step. `clock` is `now`, or the start of a pause that has not ended.
    pub(crate) fn next_step(&mut self, group: &Group, clock: Timestamp, now: Timestamp) {
        if let Some(step) = self.open_step() {
            self.step = Some(step.next(group, clock));
            self.extend_deadline(now);
        }
    }

    /// Ends its steps and waves.
    pub(crate) fn skip_stages(&mut self, group: &Group, now: Timestamp) {
        if let Some(step) = &mut self.step {
            *step = StepProgress { number: step.total, ..step.clone() }.next(group, now);
        }
        if let Some(wave) = &mut self.wave {
            (wave.status, wave.due_at) = (WaveStatus::Done, None);
        }
        self.restart_deadline(now);
    }

    /// Has a group whose deployment failed go on in another, with `arrived` allocations on its version.
    /// The step, the wave and the progress deadline begin afresh.
    pub(crate) fn restart_stages(&mut self, group: &Group, arrived: u32, now: Timestamp) {
        self.promoted &= self.has_gates();
        if let Some(step) = &mut self.step {
            *step = (0..step.number).fold(StepProgress::pending(group, arrived), |it, _| it.next(group, now));
        }
        if let Some(wave) = self.wave.as_mut().filter(|it| it.is_open()) {
            wave.status = WaveStatus::Rolling;
        }
        if self.progress_by.take().is_some() {
            self.extend_deadline(now);
        }
    }

    /// When its bakes end and its analyzer is asked.
    pub(crate) fn due_times(&mut self) -> impl Iterator<Item = &mut Option<Timestamp>> {
        self.step.iter_mut().map(|it| &mut it.due_at).chain(self.wave.iter_mut().map(|it| &mut it.due_at))
    }

    /// What holds it back, in words.
    pub(crate) fn describe(&self, group: &Group) -> String {
        let names = || Vec::from_iter(self.waits_for.iter().map(|name| format!("{name:?}"))).join(", ");
        let lacking = match self.max_surge {
            0 => "no room",
            _ => "no room to surge beside the old allocations",
        };
        let parts = [
            self.is_waiting().then(|| format!("waiting for {}", names())),
            self.step.as_ref().and_then(|it| it.describe(group)),
            self.wave.as_ref().and_then(|it| it.describe(group)),
            (!self.shortfall.is_empty()).then(|| format!("{lacking}: {}", self.shortfall)),
        ];
        Vec::from_iter(parts.into_iter().flatten()).join("; ")
    }
}
