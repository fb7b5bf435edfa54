//! Artifacts, from servers of the tests' own.
