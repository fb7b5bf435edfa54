//! The example stack of six jobs, on the local provider.
