//! Logs, signals, restarts and rendering, for any runner.
