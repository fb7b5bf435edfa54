//! Rendering templates here, from the values that the engine gives when it is asked.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant, SystemTime};

use super::{Shared, pause};
use crate::executor::wire::{Fault, Key, Question, Values};
use crate::model::lookup::{Answers, Found, Lookup};
use crate::model::{Assignment, Error, RenderRequest, Rendering, Result, Timestamp};
use crate::template;
use crate::wait::Wait;

/// When a question is first sent again. The wait doubles, since a slow vault gets each copy.
const FIRST_REPEAT: Duration = Duration::from_secs(2);
/// After this long the rendering fails, and is begun again later.
const LONGEST_WAIT: Duration = Duration::from_secs(120);

struct Open {
    question: Question,
    due: Instant,
    repeat: Duration,
    values: Option<Values>,
}

/// Each has a thread that waits for it, which bounds them.
#[derive(Default)]
pub(super) struct Questions {
    open: BTreeMap<u64, Open>,
    last_number: u64,
}

impl Questions {
    fn ask(&mut self, question: Question, now: Instant) -> u64 {
        self.last_number += 1;
        self.open.insert(self.last_number, Open { question, due: now, repeat: FIRST_REPEAT, values: None });
        self.last_number
    }

    pub(super) fn due(&self) -> Option<Instant> {
        self.open.values().filter(|it| it.values.is_none()).map(|it| it.due).min()
    }

    pub(super) fn take(&mut self, now: Instant) -> Option<(u64, Question)> {
        let (number, open) = self.open.iter_mut().find(|(_, it)| it.values.is_none() && it.due <= now)?;
        (open.due, open.repeat) = (now + open.repeat, open.repeat * 2);
        Some((*number, open.question.clone()))
    }

    pub(super) fn answer(&mut self, number: u64, values: Values) {
        self.open.entry(number).and_modify(|it| _ = it.values.get_or_insert(values));
    }
}

impl Shared {
    pub(super) fn render(&self, assignment: &Assignment, request: &RenderRequest) -> Result<Rendering> {
        let (allocation, task, running) = (Key::of(&assignment.allocation), &request.task, request.running);
        let kept = self.state.lock().holdings.secrets(allocation, task).filter(|_| running).cloned();
        let mut answers = kept.unwrap_or_default();
        let now = Timestamp::default() + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let rendering = template::render_in_rounds(
            assignment,
            request,
            &mut answers,
            now,
            |lookups: BTreeSet<Lookup>| {
                self.ask(Question {
                    allocation,
                    task: task.clone(),
                    running,
                    lookups: lookups.into_iter().collect(),
                })
            },
        );
        // A start that fails to render may go on with the files that it had.
        if (running || rendering.is_ok())
            && let Some(kept) = self.state.lock().holdings.secrets(allocation, task)
        {
            answers.retain(|_, found| matches!(found, Found::Secret(Some(_))));
            *kept = answers;
        }
        rendering
    }

    fn ask(&self, question: Question) -> Result<Answers> {
        let deadline = Instant::now() + LONGEST_WAIT;
        let mut state = self.state.lock();
        let number = state.questions.ask(question, Instant::now());
        state.bell = None;
        let values = loop {
            let (now, away_at) = (Instant::now(), state.pace.away_at());
            if let Some(values) = state.questions.open.get_mut(&number).and_then(|it| it.values.take()) {
                break Ok(values);
            } else if let Err(error) = state.check_open() {
                break Err(error);
            } else if away_at <= now {
                break Err(Error::NotLeader("its controller is out of reach".into()));
            } else if deadline <= now {
                break Err(Error::TimedOut(format!("its controller gave no values within {LONGEST_WAIT:?}")));
            }
            let _ = pause(&mut state, &Wait::FOREVER.begin(), [Some(away_at), Some(deadline)]);
        };
        state.questions.open.remove(&number);
        match values? {
            Values { fault: Some(Fault { cause, is_lasting: true }), .. } => Err(Error::Invalid(cause)),
            Values { fault: Some(Fault { cause, .. }), .. } => Err(Error::Provider(cause)),
            Values { found, .. } => Ok(found.into_iter().collect()),
        }
    }
}
