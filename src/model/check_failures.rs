//! When failing checks restart a task.
