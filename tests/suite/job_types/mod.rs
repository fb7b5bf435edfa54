//! The jobs that are not services.

mod batch;
mod dispatch;
mod periodic;
mod stored;
mod sysbatch;
mod system;
