//! Opening and ending an engine, its clock, and what belongs to no engine.

use std::ffi::CStr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::RwLock;

use super::enums::fleetcore_log_level;
use super::error::{Failure, fleetcore_error, fleetcore_status, guard, guard_free, guard_output};
use super::pointer::{Out, OwnedText, Ptr, Text, required};
use super::ports::{HostPorts, fleetcore_ports};
use super::queue::Queue;
use crate::config::{BrokerKind, Config};
use crate::engine::panic_message;
use crate::model::{Error, Result};
use crate::os::{NoSigpipe, without_host_code};
use crate::providers::SimulatedBroker;
use crate::{Builder, Engine, Handle};

/// A running fleetcore.
#[derive(Default)]
pub struct fleetcore_engine {
    /// None until it has opened, and once it is freed. Each callback table shares this struct with
    /// the host, so that a callback that outlives the free finds it empty, and not gone.
    engine: RwLock<Option<Arc<Engine>>>,
    /// Set before opening calls a port.
    setup: OnceLock<Setup>,
    /// Set when opening has ended, with the fleet's id or the failure.
    opened: OnceLock<Result<OwnedText>>,
    is_ending: AtomicBool,
    is_freed: AtomicBool,
}

struct Setup {
    manual_clock: bool,
    queue: Option<Queue>,
    simulated_broker: Option<SimulatedBroker>,
}

impl fleetcore_engine {
    pub(super) fn engine(&self) -> Result<Arc<Engine>> {
        let absent = || match self.opened.get() {
            None => Error::Conflict("the engine has not opened yet".into()),
            Some(opened) => opened.as_ref().err().cloned().unwrap_or(Error::ShutDown),
        };
        self.engine.read().clone().ok_or_else(absent)
    }

    pub(super) fn with_handle<T>(&self, call: impl FnOnce(&Handle) -> Result<T>) -> Result<T> {
        let handle = self.engine()?.handle();
        // On the manual clock, this thread runs the turn and so the journal and the logger.
        let _no_sigpipe = self.is_manual().then(NoSigpipe::new);
        call(&handle)
    }

    pub(super) fn is_manual(&self) -> bool {
        self.setup.get().is_some_and(|it| it.manual_clock)
    }

    pub(super) fn queue(&self) -> Option<&Queue> {
        self.setup.get()?.queue.as_ref()
    }

    pub(super) fn simulated_broker(&self) -> Result<&SimulatedBroker> {
        let broker = self.setup.get().and_then(|it| it.simulated_broker.as_ref());
        broker.ok_or_else(|| Error::Disabled("the configuration's broker is not the simulated one".into()))
    }

    /// Workers can start before the opening has returned.
    pub(super) fn await_opening(&self) {
        self.opened.wait();
    }

    /// Reads the configuration, and returns the rest of the opening, which may block.
    fn prepare(
        self: &Arc<Self>,
        config: Text,
        mut ports: HostPorts,
        export: Option<String>,
    ) -> Result<impl FnOnce() + Send + use<>> {
        let config: Config = config.optional("config")?.unwrap_or("{}").parse()?;
        let (manual_clock, has_callbacks) = (config.settings.manual_clock, ports.has_any());
        let simulated =
            (config.broker == BrokerKind::Simulated).then(|| config.simulated.clone().unwrap_or_default());
        let queue = ports.take_queue().filter(|_| !manual_clock);
        self.setup.get_or_init(|| Setup {
            manual_clock,
            queue,
            simulated_broker: simulated.map(SimulatedBroker::new),
        });
        let shared = self.clone();
        Ok(move || {
            let open = || shared.open(ports.builder(config)?, export);
            let open = || if has_callbacks { open() } else { without_host_code(open) };
            let failed = |panic: Box<_>| Err(Error::Failed(panic_message(&*panic)));
            shared.finish_opening(catch_unwind(AssertUnwindSafe(open)).unwrap_or_else(failed));
        })
    }

    fn open(&self, mut builder: Builder, export: Option<String>) -> Result<Engine> {
        if let Some(export) = export {
            builder = builder.import(export);
        }
        if let Some(queue) = self.queue() {
            builder = builder.queue(queue);
        }
        if let Ok(broker) = self.simulated_broker() {
            builder = builder.broker(broker.clone());
        }
        builder.open()
    }

    fn finish_opening(&self, opened: Result<Engine>) {
        let fleet_id = opened.as_ref().map(|it| OwnedText::new(it.fleet_id())).map_err(Error::clone);
        *self.engine.write() = opened.ok().map(Arc::new);
        self.opened.get_or_init(|| fleet_id);
        if self.is_ending.load(Ordering::SeqCst) {
            let _ = self.engine().and_then(|engine| engine.begin_shutdown());
        }
        if let Some(queue) = self.queue() {
            queue.serving().flag.set();
        }
        if self.is_freed.load(Ordering::SeqCst) {
            self.drop_engine();
        }
    }

    fn drop_engine(&self) {
        let engine = self.engine.write().take();
        drop(engine);
    }
}

/// The library's version, to compare with FLEETCORE_VERSION.
/// [Never blocks. Any thread. The text is static.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_version() -> *const std::ffi::c_char {
    const VERSION: &CStr =
        match CStr::from_bytes_with_nul(concat!(env!("CARGO_PKG_VERSION"), "\0").as_bytes()) {
            Ok(version) => version,
            Err(_) => panic!("a version has no NUL"),
        };
    VERSION.as_ptr()
}

/// The library's version, to compare with FLEETCORE_VERSION_NUMBER.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_version_number() -> u32 {
    let parts =
        [env!("CARGO_PKG_VERSION_MAJOR"), env!("CARGO_PKG_VERSION_MINOR"), env!("CARGO_PKG_VERSION_PATCH")];
    parts.iter().fold(0, |number, part| number * 1000 + part.parse().unwrap_or(0))
}

/// Has every engine without a log callback write to stderr, down to `level`, a fleetcore_log_level.
/// It holds for the whole process, and a second call is FLEETCORE_STATUS_CONFLICT.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_log_to_stderr(level: u32, error: Out<Box<fleetcore_error>>) -> fleetcore_status {
    guard(error, || {
        let level = fleetcore_log_level::read(level)?.in_log_crate().to_level_filter();
        let installed = env_logger::Builder::new().filter_module("fleetcore", level).try_init();
        Ok(installed.map_err(|_| Error::Conflict("the process has a logger already".into()))?)
    })
}

/// Opens an engine, which carries on with whatever its journal says was under way. `config` is a
/// JSON document, such as `{"broker": "simulated", "runner": "simulated"}`; an unknown key is an
/// error. With NULL for both, the scheduler and the deployment watcher run in memory.
/// [Blocks while the journal loads. Any thread. Takes over the contexts in `ports`, even if it
/// fails. Free `*engine`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_engine_open(
    config: Text,
    ports: Ptr<fleetcore_ports>,
    engine: Out<*mut fleetcore_engine>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    open(config, ports, None, engine, error)
}

/// Like fleetcore_engine_open, starting from the `state` that fleetcore_engine_export gave. The
/// journal, if there is one, must be empty.
/// [Blocks while the journal is written. Any thread. Takes over the contexts in `ports`, even if it
/// fails. Free `*engine`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_engine_import(
    config: Text,
    ports: Ptr<fleetcore_ports>,
    state: Text,
    engine: Out<*mut fleetcore_engine>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    open(config, ports, Some(state), engine, error)
}

fn open(
    config: Text,
    ports: Ptr<fleetcore_ports>,
    export: Option<Text>,
    engine: Out<*mut fleetcore_engine>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard(error, || {
        let (_no_sigpipe, shared) = (NoSigpipe::new(), Arc::<fleetcore_engine>::default());
        let (ports, engine) = (HostPorts::new(ports, &shared)?, required(engine, "engine")?);
        let export = export.map(|it| it.get("state").map(String::from)).transpose()?;
        shared.prepare(config, ports, export)?();
        shared.engine()?;
        engine.write(Arc::into_raw(shared).cast_mut());
        Ok(())
    })
}

/// Like fleetcore_engine_open, or with a `state` like fleetcore_engine_import, but the work goes on after it has
/// returned. Serve `ports->queue` meanwhile, and ask fleetcore_engine_has_opened each time afterwards.
/// [Never blocks, except on the manual clock. Any thread. Takes over the contexts in `ports`, even if it fails.
/// Free `*engine`, even if opening fails later.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_engine_begin_open(
    config: Text,
    ports: Ptr<fleetcore_ports>,
    state: Text,
    engine: Out<*mut fleetcore_engine>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard(error, || {
        let (_no_sigpipe, shared) = (NoSigpipe::new(), Arc::<fleetcore_engine>::default());
        let (ports, engine) = (HostPorts::new(ports, &shared)?, required(engine, "engine")?);
        let open = shared.prepare(config, ports, state.optional("state")?.map(String::from))?;
        if shared.is_manual() {
            open();
        } else if let Err(error) = crate::os::spawn("fleetcore-open".into(), open) {
            return Err(Error::Provider(format!("cannot start a thread to open on: {error}")).into());
        }
        engine.write(Arc::into_raw(shared).cast_mut());
        Ok(())
    })
}

/// FLEETCORE_STATUS_PENDING while the engine is being opened, and then how that ended. After a failure, every
/// table's destructor has run.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_engine_has_opened(
    engine: Option<&fleetcore_engine>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard(error, || {
        required(engine, "engine")?.opened.get().ok_or(Failure::Pending)?.as_ref().map_err(Error::clone)?;
        Ok(())
    })
}

/// Begins what fleetcore_engine_shutdown does. Go on serving the queue, and finish every deferred call. Ask
/// fleetcore_engine_has_shut_down each time afterwards. An engine that is still opening shuts down once it has opened.
/// [Never blocks, except on the manual clock. Any thread, more than once.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_engine_begin_shutdown(
    engine: Option<&fleetcore_engine>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard(error, || {
        let _no_sigpipe = NoSigpipe::new();
        let engine = required(engine, "engine")?;
        engine.is_ending.store(true, Ordering::SeqCst);
        Ok(engine.engine().map_or(Ok(()), |engine| engine.begin_shutdown())?)
    })
}

/// FLEETCORE_STATUS_PENDING until the engine's threads have ended and every table's destructor has run.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_engine_has_shut_down(
    engine: Option<&fleetcore_engine>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard(error, || {
        let engine = required(engine, "engine")?;
        engine.opened.get().ok_or(Failure::Pending)?;
        engine.engine().ok().is_none_or(|it| it.has_shut_down()).then_some(()).ok_or(Failure::Pending)
    })
}

/// Refuses further calls, wakes waiting ones, cancels callbacks and joins the engine's threads.
/// Workloads keep running. Once it succeeds, no callback runs and every table's destructor has run.
/// If a callback outlasts `timeout_ms` (0 for no limit), the error names it, no new callback starts,
/// and the shutdown can be tried again.
/// [Blocks. Any thread, more than once, but no callback.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_engine_shutdown(
    engine: Option<&fleetcore_engine>,
    timeout_ms: u64,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard(error, || {
        let _no_sigpipe = NoSigpipe::new();
        let timeout = if timeout_ms == 0 { Duration::MAX } else { Duration::from_millis(timeout_ms) };
        Ok(required(engine, "engine")?.engine()?.shutdown(timeout)?)
    })
}

/// Frees an engine. Its results and subscriptions stay valid. A callback that is stuck may still use
/// the pointer, and gets FLEETCORE_STATUS_SHUT_DOWN; its table's destructor runs once it returns.
/// [Blocks for up to ten seconds if no shutdown was tried. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_engine_free(engine: *mut fleetcore_engine) {
    if engine.is_null() {
        return;
    }
    // SAFETY: it came from `Arc::into_raw`, and C frees it once.
    let shared = unsafe { Arc::from_raw(engine.cast_const()) };
    guard_free(|| {
        let _no_sigpipe = NoSigpipe::new();
        shared.is_freed.store(true, Ordering::SeqCst);
        shared.drop_engine();
    });
}

/// The id with which providers mark what belongs to this fleet.
/// [Never blocks. Any thread. `*id` lives as long as the engine.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_engine_fleet_id(
    engine: Option<&fleetcore_engine>,
    id: Out<Text>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((id, "id"), error, || {
        let opened = required(engine, "engine")?.opened.get().ok_or(Failure::Pending)?;
        Ok(opened.as_ref().map_err(Error::clone)?.text())
    })
}

/// The time on the engine's clock.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_engine_now(
    engine: Option<&fleetcore_engine>,
    now: Out<u64>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((now, "now"), error, || {
        Ok(required(engine, "engine")?.with_handle(|handle| Ok(handle.now().unix_nanos()))?)
    })
}

/// Moves the clock of an engine with `"manual_clock": true`, running timers and callbacks on this
/// thread until all is quiet. Commands alone call no broker or runner: advance by 0 for that.
/// [Blocks while callbacks run. Any thread, but no callback.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_engine_advance(
    engine: Option<&fleetcore_engine>,
    duration_ms: u64,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard(error, || {
        let _no_sigpipe = NoSigpipe::new();
        Ok(required(engine, "engine")?.engine()?.advance(Duration::from_millis(duration_ms))?)
    })
}

/// By how many milliseconds to advance the manual clock until something is due, rounded up. It is 0 while a
/// callback waits to be run, and -1 if nothing is timed, as `poll` takes it.
/// [Blocks for a turn. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_engine_next_timer(
    engine: Option<&fleetcore_engine>,
    due_in_ms: Out<i64>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((due_in_ms, "due_in_ms"), error, || {
        let _no_sigpipe = NoSigpipe::new();
        let next = required(engine, "engine")?.engine()?.next_timer()?;
        Ok(next.map_or(-1, |it| it.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(i64::MAX)))
    })
}
