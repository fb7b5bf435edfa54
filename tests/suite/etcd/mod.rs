//! The etcd journal against real members, which each test starts on a loopback address of its own.

mod cloud;
mod cluster;
mod failover;
mod host;
mod journal;
mod measure;
mod members;
mod relay;
