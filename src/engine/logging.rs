//! Where the engine's log lines go.

use crate::model::text::is_unprintable;

/// How much a log line matters. The more it does, the lower it sorts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum LogLevel {
    /// The engine or a component has stopped.
    Error,
    /// Something failed, and the engine goes on.
    Warn,
    /// The engine opened, shut down or changed its role.
    Info,
    /// Routine work.
    Debug,
    /// The finest detail.
    Trace,
}

impl LogLevel {
    /// Its word, with a NUL after it.
    #[cfg(feature = "ffi")]
    pub(crate) fn with_nul(self) -> &'static str {
        ["error\0", "warn\0", "info\0", "debug\0", "trace\0"][self as usize]
    }

    pub(crate) fn in_log_crate(self) -> log::Level {
        match self {
            Self::Error => log::Level::Error,
            Self::Warn => log::Level::Warn,
            Self::Info => log::Level::Info,
            Self::Debug => log::Level::Debug,
            Self::Trace => log::Level::Trace,
        }
    }
}

/// Takes an engine's log lines in place of the `log` crate. It is called on the engine's threads,
/// should be quick, and may not call the engine.
pub trait Logger: Send + Sync {
    /// One line, without control characters.
    fn log(&self, level: LogLevel, message: &str);
}

impl<F: Fn(LogLevel, &str) + Send + Sync> Logger for F {
    fn log(&self, level: LogLevel, message: &str) {
        self(level, message);
    }
}

/// Whether anybody would take a line of this level.
pub(super) fn is_wanted(logger: Option<&dyn Logger>, level: LogLevel) -> bool {
    logger.is_some() || log::log_enabled!(target: "fleetcore", level.in_log_crate())
}

/// Users' text stays on its line.
pub(super) fn write(logger: Option<&dyn Logger>, level: LogLevel, message: &str) {
    let mut line = String::with_capacity(message.len());
    for c in message.chars() {
        if is_unprintable(c) { line.extend(c.escape_default()) } else { line.push(c) }
    }
    match logger {
        Some(logger) => logger.log(level, &line),
        None => log::log!(target: "fleetcore", level.in_log_crate(), "{line}"),
    }
}
