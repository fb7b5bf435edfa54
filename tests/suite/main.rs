//! The tests that use only the public API, as one binary.

mod applications;
mod catalog;
#[cfg(feature = "ec2")]
mod ec2;
mod engine;
#[cfg(feature = "etcd")]
mod etcd;
mod every_record;
#[cfg(feature = "local")]
mod executor;
mod job_files;
mod job_types;
mod journals;
#[cfg(feature = "kubernetes")]
mod kubernetes;
mod layers;
mod limits;
#[cfg(all(feature = "ec2", feature = "etcd", feature = "hcl", feature = "kubernetes", feature = "local"))]
mod manual;
#[cfg(feature = "nomad-api")]
mod nomad_api;
#[cfg(all(feature = "hcl", feature = "templates"))]
mod operating;
mod pools;
mod process;
mod properties;
mod provisioner;
mod recovery;
#[cfg(feature = "hcl")]
#[path = "../surface/0.1/host.rs"]
mod released_host;
mod rollouts;
mod scheduling;
mod signals;
mod simulator;
#[cfg(all(feature = "hcl", feature = "local"))]
mod stack;
mod strays;
#[cfg(all(feature = "hcl", feature = "templates"))]
mod templates;
#[cfg(feature = "hcl")]
mod traces;
mod world;
