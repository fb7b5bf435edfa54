//! The requests about the engine.

use super::*;
use crate::Metrics;
use crate::ffi::error::guard_output;
use crate::ffi::pointer::{Arena, required};
use crate::ffi::request::{Answer, answers, send_as};

/// Text that is JSON already.
struct Export(String);

impl Answer for Export {
    fn fill(&self, result: &mut fleetcore_result, arena: &Arena) {
        result.text = arena.text(&self.0);
    }

    fn json(&self) -> String {
        self.0.clone()
    }
}

answers! {
    Metrics => |it, result, arena| (result.text, result.index) = (arena.text(it.to_prometheus()), it.index);
}

/// Counters, gauges and latencies, in Prometheus's text format. It still answers after shutdown.
/// [Never blocks. Any thread. Free `*result`: `text`, `index`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_engine_metrics(
    engine: Option<&fleetcore_engine>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((result, "result"), error, || {
        Ok(fleetcore_result::of(required(engine, "engine")?.with_handle(|handle| Ok(handle.metrics()))?))
    })
}

/// Who leads the fleet. It still answers after shutdown.
/// [Never blocks. Any thread. Free `*result`: `leadership`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_engine_leadership(
    engine: Option<&fleetcore_engine>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((result, "result"), error, || {
        Ok(fleetcore_result::of(required(engine, "engine")?.with_handle(|handle| Ok(handle.leadership()))?))
    })
}

/// The whole state as JSON, an `export`, for fleetcore_engine_import. It holds jobs' environments and
/// machines' passwords, so keep it private. Other calls go on while it is written.
/// [Request. Any thread. Free `*result`: `text`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_engine_export(
    engine: Option<&fleetcore_engine>,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send_as(engine, wait, (result, error), |calls| calls.export(), Export)
}

/// Changes how many callbacks run at once, up to 100. Running ones finish and queued ones stay.
/// [Request. Any thread. Free `*result`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_engine_set_workers(
    engine: Option<&fleetcore_engine>,
    workers: usize,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.set_workers(workers))
}

/// What the runner and the cluster have under this fleet's id and the store does not know, as far as
/// they have said. It is left alone until fleetcore_provisioner_declare_complete. Only the leader answers.
/// [Request. Any thread. Free `*result`: `strays`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_engine_strays(
    engine: Option<&fleetcore_engine>,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.strays())
}

/// Starts every component again that an error has stopped under `on_error` = `stop`. Each goes on from where
/// it was, and repeats the call that failed.
/// [Request. Any thread. Free `*result`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_engine_resume(
    engine: Option<&fleetcore_engine>,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.resume())
}
