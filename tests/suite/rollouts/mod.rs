//! The deployment watcher: alone, on deployments that the test plans, and with the scheduler.

mod analysis;
mod batching;
mod budget;
mod canaries;
mod commands;
mod cut_off;
mod deadlines;
mod health;
mod late_room;
mod order;
mod own_scheduler;
mod reverts;
mod scene;
mod site;
mod steps;
mod surge;
mod waves;
