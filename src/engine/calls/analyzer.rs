//! Calls to the analyzer.

use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::FxBuildHasher;

use crate::engine::outcome::Outcome;
use crate::engine::pool::{Lane, Work};
use crate::ports::{Analyzer, PortError};
use crate::rollout::{Answer, NO_ANALYZER, Question};

/// A stored job can have an analysis although the engine has no analyzer now.
pub(super) fn work(analyzer: Option<Arc<dyn Analyzer>>, question: Question) -> Work {
    let Question { round, inquiry, timeout } = question;
    let subject = ("analysis", FxBuildHasher.hash_one((inquiry.deployment, &inquiry.group)));
    let outcome = move |result| Outcome::Analyzer(Answer { round, result });
    let unknown = outcome.clone();
    Work {
        lane: Lane::Analysis,
        subject,
        name: format!("the analysis {:?} of {}.{}", inquiry.name, inquiry.job, inquiry.group),
        timeout,
        run: Box::new(move |call| match analyzer.map(|it| it.analyze(call, &inquiry)) {
            // The engine is ending, which says nothing about the new version.
            Some(_) if call.is_cancelled() => Outcome::Nothing,
            Some(result) => outcome(result),
            None => outcome(Err(PortError::Failed(NO_ANALYZER.into()))),
        }),
        unknown: Box::new(move |reason| unknown(Err(PortError::Failed(reason)))),
    }
}
