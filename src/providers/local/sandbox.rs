//! The `exec` driver's isolation.
