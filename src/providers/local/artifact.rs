//! Fetching and unpacking a task's artifacts.
