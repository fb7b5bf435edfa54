//! When a changed template is rewritten, and what then happens to its task.
