//! Commands that change a setting, in a turn that the journal refuses.

use std::time::Duration;

use fleetcore::{Harvest, Report};

use super::disk::Trouble;
use super::outside::any;
use super::run::Simulation;

impl Simulation<'_> {
    /// What the settings are, as far as a host can see.
    fn switches(&self) -> (Harvest, u64, bool) {
        let harvest = self.engine.provisioner().status().unwrap().harvest;
        (harvest, self.engine.metrics().workers, self.engine.deployments().watched().is_ok())
    }

    /// A report gives the command's turn something to write, and the disk is full for that moment.
    pub fn refuse_a_switch(&mut self) {
        if !self.is_responsive() {
            return;
        }
        let before = self.switches();
        self.check();
        let id = any(&mut self.random, self.checker.state.live()).map(|it| it.id);
        let Some(id) = id.filter(|_| self.is_responsive()) else { return };
        let (kind, message) = (self.random.u32(..3), format!("news {}", self.random.u64(..)));
        self.note(|| format!("switch {kind} is thrown while the journal is full"));
        let trouble = {
            let mut outside = self.outside.lock();
            outside.send(Report::new(id).message(message));
            let until = outside.now() + Duration::from_secs(1);
            outside.disk.trouble.replace((Trouble::Full, until))
        };
        let engine = self.engine.nonblocking();
        let ticket = match kind {
            0 => engine.provisioner().set_harvest(Harvest::None),
            1 => engine.set_workers(50),
            _ => engine.deployments().disable_watcher(),
        };
        match ticket.unwrap().take() {
            Some(Err(_)) if self.is_responsive() => {
                assert_eq!(self.switches(), before, "a command that failed has taken effect");
                self.checker.count("refused switches");
            }
            // An earlier report had ended the allocation. No setting outlasts its engine.
            Some(Ok(())) => self.reopen(),
            _ => {}
        }
        self.outside.lock().disk.trouble = trouble;
        self.check();
    }
}
