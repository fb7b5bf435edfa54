//! The provisioner, through the engine.

mod chaos;
mod doubt;
mod feed;
mod harvest;
mod lookups;
mod passwords;
mod retries;
mod rig;
mod scale;
mod starts;
mod threads;
mod zones;
