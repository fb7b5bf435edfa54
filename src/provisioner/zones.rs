//! The zone table, shared shortages, and the choice of a zone and an offer for each launch.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::effect::Answer;
use super::pacing::Lookup;
use super::starts::Starts;
use super::{Effect, Provisioner};
use crate::control::{Turn, earliest};
use crate::model::{Timestamp, Zone, ZoneLoad};
use crate::store::{MachineRecord, Offer, Prepared, Provision, Store};

#[derive(Default)]
pub(super) struct Zones {
    pub lookup: Lookup,
    /// Whether each of the broker's zones is available.
    pub table: Arc<BTreeMap<String, bool>>,
    locating: Lookup,
    /// Instances of unknown zone, and whether the broker was asked about each.
    unlocated: BTreeMap<String, bool>,
    /// Until when, and why, each pair of a size and a zone is avoided.
    shortages: BTreeMap<(String, String), (Timestamp, String)>,
}

/// Where a launch can go.
pub(super) enum Choice {
    Go {
        zone: String,
        offer: usize,
    },
    /// Every place that suits it has failed or is short, for this reason if one is known.
    Exhausted(Option<String>),
    Nowhere,
}

/// What a shortage is of: the type, or whatever the broker will choose one by.
fn size(provision: &Provision, offer: &Offer) -> String {
    let wants = &provision.constraints;
    match offer.instance_type.as_ref().map(|kind| kind.name.as_str()).or(wants.instance_type()) {
        Some(name) => name.into(),
        None => {
            let numbers = [wants.cores(), wants.cpu_power(), wants.memory_mib(), wants.root_disk_mib()];
            format!("{:?}", (wants.arch(), wants.virt_type(), wants.tags(), numbers))
        }
    }
}

fn has_failed(provision: &Provision, zone: &str, offer: usize) -> bool {
    provision.failed.iter().any(|(failed, only)| failed == zone && only.is_none_or(|only| only == offer))
}

impl Zones {
    pub(super) fn refresh_if_older(&mut self, age: Duration, now: Timestamp) {
        self.lookup.refresh_if_older(age, now);
    }

    /// Has the broker asked where the machine's instance is, if nobody has said.
    pub(super) fn note_instance(&mut self, machine: &MachineRecord) {
        let instance = machine.provision.as_ref().and_then(|provision| provision.instance.as_ref());
        // A broker without zones has nothing to say about the instances that it starts.
        let is_plain = self.lookup.answered.is_some() && self.table.is_empty();
        if let Some(instance) = instance.filter(|instance| instance.zone.is_empty() && !is_plain)
            && !self.unlocated.contains_key(&instance.id)
        {
            self.unlocated.insert(instance.id.clone(), false);
            self.locating.want(Timestamp::default());
        }
    }

    pub(super) fn forget_instance(&mut self, id: &str) {
        self.unlocated.remove(id);
    }

    /// Whether enough is known to choose zones.
    pub(super) fn is_ready(&self) -> bool {
        self.lookup.answered.is_some() && !self.lookup.is_awaited() && !self.locating.is_awaited()
    }

    pub(super) fn deadline(&self) -> Option<Timestamp> {
        earliest([self.lookup.deadline(), self.locating.deadline()])
    }

    pub(super) fn loads(&self, store: &Store) -> Vec<ZoneLoad> {
        let counts = store.zone_counts();
        let names: BTreeSet<_> = self.available().chain(counts.keys().map(String::as_str)).collect();
        let load = |name: &str| ZoneLoad {
            name: name.into(),
            available: self.table.get(name) == Some(&true),
            machines: counts.get(name).copied().unwrap_or(0),
        };
        names.into_iter().map(load).collect()
    }

    pub(super) fn available(&self) -> impl Iterator<Item = &str> {
        self.table.iter().filter(|(_, available)| **available).map(|(name, _)| name.as_str())
    }

    /// Every pair of an offer and a zone that suits the machine, best offers first. The empty zone
    /// leaves the choice to the broker.
    fn places<'a>(&'a self, provision: &'a Provision) -> Vec<(usize, &'a Offer, &'a str)> {
        let Some(Prepared { zones: allowed, offers, .. }) = provision.prepared.as_deref() else {
            return Vec::new();
        };
        let zones: Vec<&str> = match allowed {
            _ if self.table.is_empty() => vec![&provision.spec.zone],
            None if self.available().next().is_none() => vec![""],
            None => self.available().collect(),
            Some(allowed) => self.available().filter(|zone| allowed.iter().any(|it| it == zone)).collect(),
        };
        let is_offered = |offer: &Offer, zone: &str| {
            zone.is_empty() || offer.instance_type.as_ref().is_none_or(|kind| kind.is_offered_in(zone))
        };
        let offers = offers.iter().enumerate();
        let pairs = offers.flat_map(|(number, offer)| zones.iter().map(move |zone| (number, offer, *zone)));
        pairs.filter(|(_, offer, zone)| is_offered(offer, zone)).collect()
    }

    /// Whether some place has not failed the machine since it last spent a retry.
    pub(super) fn has_untried(&self, provision: &Provision) -> bool {
        self.places(provision).iter().any(|(offer, _, zone)| !has_failed(provision, zone, *offer))
    }

    /// When a shortage first leaves the machine some place; in the past if one has none.
    pub(super) fn shortage_ends(&self, provision: &Provision) -> Timestamp {
        let until = |(_, offer, zone): &(usize, &Offer, &str)| {
            self.shortage(provision, offer, zone).map_or(Timestamp::default(), |(until, _)| *until)
        };
        self.places(provision).iter().map(until).min().unwrap_or_default()
    }

    fn shortage(&self, provision: &Provision, offer: &Offer, zone: &str) -> Option<&(Timestamp, String)> {
        if self.shortages.is_empty() {
            None
        } else {
            self.shortages.get(&(size(provision, offer), zone.into()))
        }
    }

    /// Has every machine avoid what the machine's launch found short.
    pub(super) fn note_shortage(&mut self, provision: &Provision, until: Timestamp, why: &str) {
        let (Some(open_launch), Some(prepared)) = (&provision.open_launch, &provision.prepared) else {
            return;
        };
        let pair = (size(provision, &prepared.offers[open_launch.offer]), open_launch.zone.clone());
        self.shortages.insert(pair, (until, why.into()));
    }

    /// For the best offer that has a zone left, the zone with the fewest of the machine's peers. Zones
    /// in which starts hang come last.
    pub(super) fn choose(
        &mut self,
        store: &Store,
        provision: &Provision,
        starts: &Starts,
        now: Timestamp,
        random: &mut fastrand::Rng,
    ) -> Choice {
        self.shortages.retain(|_, (until, _)| *until > now);
        let mut places = self.places(provision);
        if places.is_empty() {
            return Choice::Nowhere;
        }
        let mut why = None;
        places.retain(|(number, offer, zone)| {
            let shortage = self.shortage(provision, offer, zone);
            why = shortage.map(|(_, why)| why).or(why);
            shortage.is_none() && !has_failed(provision, zone, *number)
        });
        random.shuffle(&mut places);
        let peers = store.peer_counts(&provision.spec);
        let load = |zone: &str| peers.iter().filter_map(|counts| counts.get(zone)).sum::<u32>();
        // A pool's machine prefers the zone that it is meant for: for a spread, even to its best offer.
        let (meant, is_spread) = provision.member.as_ref().map_or(("", false), |it| (&it.zone, it.held));
        let rank = |offer: usize, zone: &str| {
            (starts.hangs(zone), is_spread && zone != meant, offer, zone != meant, load(zone))
        };
        match places.into_iter().min_by_key(|(offer, _, zone)| rank(*offer, zone)) {
            Some((offer, _, zone)) => Choice::Go { zone: zone.into(), offer },
            None => Choice::Exhausted(why.cloned()),
        }
    }
}

impl Provisioner {
    pub(super) fn look_up_zones(&mut self, turn: &Turn) {
        if self.zones.lookup.begin(turn.now) {
            self.effects.push_back(Effect::Zones);
        }
        if self.zones.locating.begin(turn.now) {
            let unasked = self.zones.unlocated.iter_mut().filter(|(_, asked)| !**asked);
            let ids = unasked.map(|(id, asked)| {
                *asked = true;
                id.clone()
            });
            self.effects.push_back(Effect::Locate(ids.collect()));
        }
    }

    pub(super) fn handle_zones(&mut self, turn: &mut Turn, result: Answer<Vec<Zone>>) {
        if let Some(zones) = self.finish_lookup(turn, |it| &mut it.zones.lookup, "getting zones", result) {
            let named = zones.into_iter().filter(|zone| !zone.name.is_empty());
            self.zones.table = Arc::new(named.map(|zone| (zone.name, zone.available)).collect());
        }
    }

    pub(super) fn handle_located(&mut self, turn: &mut Turn, result: Answer<BTreeMap<String, String>>) {
        let doing = "getting the zones of instances";
        match self.finish_lookup(turn, |it| &mut it.zones.locating, doing, result) {
            Some(zones) => {
                for (id, zone) in zones.iter() {
                    locate(turn, id, zone);
                }
            }
            None => {
                for asked in self.zones.unlocated.values_mut() {
                    *asked = false;
                }
            }
        }
    }
}

/// Records the zone of an instance that has none.
pub(super) fn locate(turn: &mut Turn, id: &str, zone: &str) {
    let Some(machine) = turn.store.claimant(id) else { return };
    let key = machine.id;
    if !zone.is_empty() && machine.provision.as_ref().is_some_and(|provision| provision.zone().is_empty()) {
        turn.write(|tx| {
            tx.update_provision(key, |provision| {
                if let Some(instance) = &mut provision.instance {
                    std::sync::Arc::make_mut(instance).zone = zone.into();
                }
            });
        });
    }
}
