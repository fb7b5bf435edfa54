//! The jobs that are not services.

mod batch;
mod dispatch;
#[cfg(feature = "local")]
mod local;
mod periodic;
mod stored;
mod sysbatch;
mod system;
