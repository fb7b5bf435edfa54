//! The C ABI: a thin skin over the Rust API. The rules that C sees are in `preamble.h`, and the doc
//! comments of exports become the header's.
//!
//! To add a request, write an export under `calls/` that hands a closure to [`request::send`], and
//! implement [`request::Answer`] for its answer. A record gets a struct and a [`views::Show`] under
//! `views/`; an argument gets a struct and a [`inputs::Read`]. Then run `make generate`.
//!
//! Exports take references and the wrappers of [`pointer`], so that their bodies are safe code. They
//! rest on the header's contract, and Rust never calls them.
#![allow(unsafe_code, reason = "this is the C boundary")]
#![allow(non_camel_case_types, reason = "types have their names in C")]

mod bootstrap;
mod built_job;
mod bulk;
mod calls;
mod constraints;
mod engine;
mod enums;
mod error;
mod events;
mod executor;
mod inputs;
mod jobfile;
mod nomad_api;
mod pointer;
mod ports;
mod queue;
mod recovery;
mod request;
#[cfg(all(test, feature = "default"))]
mod schema;
mod simulated;
mod views;
mod words;
