//! Opening and ending an engine, its clock, and what belongs to no engine.

use std::ffi::CStr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::RwLock;

use super::enums::fleetcore_log_level;
use super::error::{fleetcore_error, fleetcore_status, guard, guard_free, guard_output};
use super::pointer::{Out, OwnedText, Ptr, Text, required};
use super::ports::{HostPorts, fleetcore_ports};
use crate::config::Config;
use crate::model::{Error, Result};
use crate::os::{NoSigpipe, without_host_code};
use crate::{Engine, Handle};

/// A running fleetcore.
#[derive(Default)]
pub struct fleetcore_engine {
    /// None until it has opened, and once it is freed. Each callback table shares this struct with
    /// the host, so that a callback that outlives the free finds it empty, and not gone.
    engine: RwLock<Option<Arc<Engine>>>,
    /// Set when opening has ended, for better or worse.
    opened: OnceLock<Option<EngineInfo>>,
}

struct EngineInfo {
    fleet_id: OwnedText,
    manual_clock: bool,
}

impl fleetcore_engine {
    fn engine(&self) -> Result<Arc<Engine>> {
        self.engine.read().clone().ok_or(Error::ShutDown)
    }

    pub(super) fn with_handle<T>(&self, call: impl FnOnce(&Handle) -> Result<T>) -> Result<T> {
        let handle = self.engine.read().as_ref().ok_or(Error::ShutDown)?.handle();
        // On the manual clock, this thread runs the turn and so the journal and the logger.
        let _no_sigpipe = matches!(self.opened.get(), Some(Some(EngineInfo { manual_clock: true, .. })))
            .then(NoSigpipe::new);
        call(&handle)
    }

    /// Workers can start before the opening has returned.
    pub(super) fn await_opening(&self) {
        self.opened.wait();
    }

    fn start(&self, config: Text, ports: HostPorts, export: Option<&str>) -> Result<()> {
        let config: Config = config.optional("config")?.unwrap_or("{}").parse()?;
        let manual_clock = config.settings.manual_clock;
        let has_callbacks = ports.has_any();
        let open = || {
            let mut builder = ports.builder(config)?;
            if let Some(export) = export {
                builder = builder.import(export);
            }
            builder.open()
        };
        let engine = if has_callbacks { open() } else { without_host_code(open) }?;
        let info = EngineInfo { fleet_id: OwnedText::new(engine.fleet_id()), manual_clock };
        *self.engine.write() = Some(Arc::new(engine));
        self.opened.get_or_init(|| Some(info));
        Ok(())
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
        let started = shared.start(config, ports, export.as_ref().map(|it| it.get("state")).transpose()?);
        shared.opened.get_or_init(|| None);
        started?;
        engine.write(Arc::into_raw(shared).cast_mut());
        Ok(())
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
        let engine = shared.engine.write().take();
        drop(engine);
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
        let info = required(engine, "engine")?.opened.get().and_then(Option::as_ref);
        Ok(info.ok_or(Error::ShutDown)?.fleet_id.text())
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
