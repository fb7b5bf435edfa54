//! Files under a directory that a task can write to, reached without following a link out of it.
