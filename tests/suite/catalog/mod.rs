//! Services and variables.
