//! The boundary to the operating system, for what `std` does not offer.

#[cfg(feature = "local")]
pub(crate) mod beneath;
#[cfg(feature = "local")]
mod disk;
mod flag;
#[cfg(feature = "ffi")]
mod guest;
#[cfg(feature = "local")]
mod interfaces;
#[cfg(feature = "local")]
pub(crate) mod keeper;
#[cfg(feature = "local")]
pub(crate) mod poll;
#[cfg(feature = "local")]
pub(crate) mod process;
#[cfg(feature = "local")]
pub(crate) mod readiness;
mod thread;
#[cfg(feature = "kubernetes")]
mod unblocked;
#[cfg(feature = "local")]
pub(crate) mod unix;
#[cfg(feature = "local")]
pub(crate) mod user;

#[cfg(feature = "local")]
pub(crate) use disk::free_bytes;
pub(crate) use flag::Flag;
#[cfg(feature = "ffi")]
pub(crate) use guest::{NoSigpipe, with_large_stack};
#[cfg(feature = "local")]
pub(crate) use interfaces::interfaces;
#[cfg(feature = "ffi")]
pub(crate) use thread::without_host_code;
pub(crate) use thread::{spawn, with_host_signals};
#[cfg(feature = "kubernetes")]
pub(crate) use unblocked::spawn_unblocked;
