//! The engine's own rayon pool, for scoring machines.

use std::sync::Arc;
use std::thread::JoinHandle;

use super::settings::Settings;
use crate::model::{Error, Result};

const MOST_BY_DEFAULT: usize = 8;

/// Joins the pool's threads when dropped, which must come after the pool's last use.
#[derive(Default)]
pub(super) struct ScoringThreads(Vec<JoinHandle<()>>);

impl ScoringThreads {
    /// No pool where one thread would do, or on the manual clock.
    pub(super) fn start(&mut self, settings: &Settings) -> Result<Option<Arc<rayon::ThreadPool>>> {
        let threads = match settings.scoring_threads {
            _ if settings.manual_clock || !settings.scheduler => 1,
            0 => std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MOST_BY_DEFAULT)),
            threads => threads,
        };
        if threads == 1 {
            return Ok(None);
        }
        let builder = rayon::ThreadPoolBuilder::new().num_threads(threads).spawn_handler(|thread| {
            crate::os::spawn("fleetcore-score".into(), || thread.run()).map(|handle| self.0.push(handle))
        });
        let pool = builder
            .build()
            .map_err(|error| Error::Provider(format!("cannot start the scoring threads: {error}")))?;
        Ok(Some(Arc::new(pool)))
    }
}

impl Drop for ScoringThreads {
    fn drop(&mut self) {
        for thread in self.0.drain(..) {
            let _ = thread.join();
        }
    }
}
