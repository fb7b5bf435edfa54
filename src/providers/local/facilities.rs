//! What this host has for running tasks, and what it lets them have.

use std::collections::BTreeMap;
use std::io;
use std::sync::OnceLock;

use super::{LocalSettings, sandbox};
use crate::model::Trust;
use crate::os::keeper::Keeper;

/// One runner's, shared by its allocations.
pub(super) struct Facilities {
    /// The variables that every task starts from.
    pub(super) environment: BTreeMap<String, String>,
    pub(super) trust: Trust,
    keeper: OnceLock<Keeper>,
    bubblewrap: OnceLock<Result<String, String>>,
}

impl Facilities {
    pub(super) fn new(settings: &LocalSettings) -> Self {
        Self {
            environment: settings.base_environment(),
            trust: settings.trust.clone(),
            keeper: OnceLock::new(),
            bubblewrap: OnceLock::new(),
        }
    }

    pub(super) fn keeper(&self) -> io::Result<&Keeper> {
        match self.keeper.get() {
            Some(keeper) => Ok(keeper),
            None => Keeper::load().map(|keeper| self.keeper.get_or_init(|| keeper)),
        }
    }

    /// The path of a `bwrap` that works, or why there is none. The first call tries it out.
    pub(super) fn bubblewrap(&self) -> io::Result<&str> {
        let known = match self.bubblewrap.get() {
            Some(known) => known,
            None => match self.keeper().and_then(sandbox::find_bubblewrap) {
                // Such as a lack of descriptors, which may pass.
                Err(error) if error.raw_os_error().is_some() => return Err(error),
                found => self.bubblewrap.get_or_init(|| found.map_err(|error| error.to_string())),
            },
        };
        known.as_deref().map_err(|why| io::Error::other(why.as_str()))
    }
}
