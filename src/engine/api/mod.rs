//! The calls that hosts make, grouped by noun. They check what they can on the caller's thread,
//! and decide nothing.

mod allocations;
mod applications;
mod deployments;
mod evaluations;
mod facade;
mod jobs;
mod machines;
mod pools;
mod provisioner;
mod services;
mod strays;
mod variables;

pub use self::facade::Facade;
use super::handle::{Blocking, Handle, Mode};

macro_rules! nouns {
    ($($(#[$meta:meta])* $method:ident: $name:ident,)*) => {
        $(
            $(#[$meta])*
            #[derive(Debug)]
            pub struct $name<'a, M = Blocking>(&'a Handle<M>);
        )*

        impl<M: Mode> Handle<M> {
            $(
                $(#[$meta])*
                pub fn $method(&self) -> $name<'_, M> {
                    $name(self)
                }
            )*
        }
    };
}

nouns! {
    /// The calls about jobs.
    jobs: Jobs,
    /// The calls about deployments.
    deployments: Deployments,
    /// The calls about allocations.
    allocations: Allocations,
    /// The calls about evaluations, with which a host can be the scheduler.
    evaluations: Evaluations,
    /// The calls about machines.
    machines: Machines,
    /// The calls about applications.
    applications: Applications,
    /// The calls about machines that come from the broker. Without one, all but `declare_complete` are disabled.
    provisioner: Provisioner,
    /// The calls about pools, whose machines follow demand.
    pools: Pools,
    /// The calls about the service catalog.
    services: Services,
    /// The calls about variables, which templates read.
    variables: Variables,
}
