//! A task's output: keeping it within its limits, and reading it.
