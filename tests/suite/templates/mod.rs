//! Templates' language and functions.
