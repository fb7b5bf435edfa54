//! What is worked out once for each start: subnets, zones, types, images, the agent, credentials.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::effect::Answer;
use super::pacing::Lookup;
use super::{Effect, Provisioner, Unprepared, provision};
use crate::control::{OnError, Turn};
use crate::model::instance_type::{arch_or_default, pair_with_images};
use crate::model::{
    ConstraintKey, Credentials, Image, InstanceType, Launch, MachineConstraints, MachineSpec, SpaceSubnets,
    Timestamp,
};
use crate::ports::{BrokerError, Wanted};
use crate::store::{MachineKey, Offer, Prepared, Provision, Stage};

/// The space that every machine is in without asking.
const DEFAULT_SPACE: &str = "alpha";
/// Prices move, but slowly.
pub(super) const TYPE_CACHE: Duration = Duration::from_secs(3600);

/// The broker's instance types.
#[derive(Default)]
pub(super) struct Types {
    pub lookup: Lookup,
    pub known: Arc<[InstanceType]>,
}

impl Types {
    pub(super) fn refresh_if_old(&mut self, now: Timestamp) {
        self.lookup.refresh_if_older(TYPE_CACHE, now);
    }
}

/// The questions to put to the broker and the catalog for one machine, and how to use the answers.
#[derive(Debug)]
pub(crate) struct Preparation {
    /// The launch, as far as it is known.
    pub draft: Launch,
    /// What to ask the catalog's images for.
    pub wanted: Wanted,
    pub lacks_credentials: bool,
    spec: Arc<MachineSpec>,
    types: Arc<[InstanceType]>,
}

impl Preparation {
    /// All but the agents and the token's prefix, given the broker's zones and the catalog's images.
    pub(crate) fn finish(&self, derived: &[String], images: Option<Vec<Image>>) -> Result<Prepared, String> {
        let zones = self.allowed_zones(derived);
        let types = self.instance_types(zones.as_deref())?;
        let types: Vec<_> = types.iter().collect();
        let offer = |kind: Option<&InstanceType>, image: Option<&Image>| Offer {
            instance_type: kind.cloned(),
            image: image.cloned(),
            agent: None,
        };
        let named = |arch: &str| {
            self.draft.constraints.image_id().map(|id| Image { arch: arch.into(), ..Image::new(id) })
        };
        let mut offers: Vec<_> = match images.map(|images| self.wanted_among(images)) {
            None if types.is_empty() => vec![offer(None, named(&self.wanted.arch).as_ref())],
            None => types.iter().map(|kind| offer(Some(kind), named(&kind.arch).as_ref())).collect(),
            Some(images) if types.is_empty() => {
                let virt_type = self.draft.constraints.virt_type().unwrap_or_default().into();
                let any =
                    InstanceType { arch: self.wanted.arch.clone(), virt_type, ..InstanceType::default() };
                Image::best_for(&images, &any).map(|image| offer(None, Some(image))).into_iter().collect()
            }
            Some(images) => {
                let pairs = pair_with_images(&types, &images).into_iter();
                pairs.map(|(kind, image)| offer(Some(kind), Some(image))).collect()
            }
        };
        if offers.is_empty() {
            let Wanted { base, stream, .. } = &self.wanted;
            let constraints = &self.draft.constraints;
            return Err(format!(
                "no {stream} image of base {base:?} suits the constraints \"{constraints}\""
            ));
        }
        if self.spec.instance_types.is_empty() || !self.spec.token.is_empty() {
            offers.truncate(1);
        }
        Ok(Prepared { token_prefix: String::new(), zones, subnets: self.draft.subnets.clone(), offers })
    }

    /// What to ask the catalog's agent for.
    pub(crate) fn wanted_agent(&self, offer: &Offer) -> Wanted {
        let arch = offer.instance_type.as_ref().map_or(&self.wanted.arch, |kind| &kind.arch);
        Wanted { arch: arch_or_default(arch).into(), ..self.wanted.clone() }
    }

    fn wanted_among(&self, mut images: Vec<Image>) -> Vec<Image> {
        let suits = |has: &str, wants: &str| has.is_empty() || wants.is_empty() || has == wants;
        let Wanted { base, region, stream, .. } = &self.wanted;
        images.retain(|it| suits(&it.base, base) && suits(&it.region, region) && suits(&it.stream, stream));
        images
    }

    /// The zones that every limit on them allows, if there is a limit.
    fn allowed_zones(&self, derived: &[String]) -> Option<Vec<String>> {
        let one = |zone: &str| Vec::from_iter((!zone.is_empty()).then(|| zone.to_string()));
        let placed = one(self.spec.placement.strip_prefix("zone=").unwrap_or_default());
        let limits =
            [self.draft.constraints.zones().to_vec(), derived.to_vec(), placed, one(&self.spec.zone)];
        limits.into_iter().filter(|limit| !limit.is_empty()).reduce(|mut allowed, limit| {
            allowed.retain(|zone| limit.contains(zone));
            allowed
        })
    }

    /// The types to try, best first. None leaves the choice to the broker.
    fn instance_types(&self, zones: Option<&[String]>) -> Result<Vec<InstanceType>, String> {
        let (constraints, names) = (&self.draft.constraints, &self.spec.instance_types);
        if self.types.is_empty() {
            let unlisted =
                |name| InstanceType { arch: self.wanted.arch.clone(), ..InstanceType::new(name, 0, 0, 0) };
            return Ok(names.iter().map(unlisted).collect());
        }
        // If no type is in the zones, choosing a zone fails and says so.
        let in_zones =
            |kind: &InstanceType| zones.is_none_or(|zones| zones.iter().any(|it| kind.is_offered_in(it)));
        let is_narrowed = self.types.iter().any(in_zones);
        let offered = || self.types.iter().filter(|kind| !is_narrowed || in_zones(kind));
        let matching = |constraints: &MachineConstraints| {
            InstanceType::matching(offered(), &self.wanted.region, constraints)
        };
        let found = match names.first() {
            None => matching(constraints),
            Some(first) => {
                let named =
                    |name: &String| matching(&constraints.clone().with(ConstraintKey::InstanceType, name)?);
                let found: Vec<_> = names.iter().flat_map(named).flatten().collect();
                if found.is_empty() { named(first) } else { Ok(found) }
            }
        };
        Ok(found.map_err(|error| error.to_string())?.into_iter().cloned().collect())
    }
}

/// The subnets of each space that the constraints or the bindings require.
fn subnets(spec: &MachineSpec, constraints: &MachineConstraints) -> Result<Vec<SpaceSubnets>, String> {
    let vetoed = spec.bindings.iter().find(|it| constraints.negated_spaces().any(|space| space == it.space));
    if let Some(binding) = vetoed {
        return Err(format!(
            "negative space constraint {:?} conflicts with {} endpoint binding for {:?}",
            binding.space, binding.application, binding.endpoint
        ));
    }
    let bound = spec.bindings.iter().map(|binding| binding.space.as_str()).filter(|space| !space.is_empty());
    let required: BTreeSet<&str> = constraints.spaces().chain(bound).collect();
    if required.iter().all(|space| *space == DEFAULT_SPACE) {
        return Ok(Vec::new());
    }
    let usable = |space: &str| {
        let subnets = spec.spaces.get(space).into_iter().flatten();
        let usable = subnets.filter(|subnet| !subnet.id.is_empty() && !subnet.zones.is_empty());
        let zones = usable.map(|subnet| (subnet.id.clone(), subnet.zones.clone())).collect();
        Some(SpaceSubnets { space: space.into(), zones })
            .filter(|subnets| !subnets.zones.is_empty())
            .ok_or_else(|| format!("cannot use space {space:?} as deployment target: no subnets"))
    };
    required.into_iter().map(usable).collect()
}

/// What every launch of the machine has in common, under this token.
pub(super) fn draft(fleet: &str, provision: &Provision, token: &str) -> Launch {
    let spec = &provision.spec;
    let mut launch = Launch {
        constraints: provision.constraints.clone(),
        placement: spec.placement.clone(),
        base: spec.base.clone(),
        controller: spec.controller,
        ..Launch::new(fleet, &spec.id, token)
    };
    launch.tags.extend(spec.tags.clone());
    launch
}

impl Provisioner {
    pub(super) fn handle_types(&mut self, turn: &mut Turn, result: Answer<Vec<InstanceType>>) {
        let doing = "getting instance types";
        if let Some(types) = self.finish_lookup(turn, |it| &mut it.types.lookup, doing, result) {
            self.types.known = types.into();
        }
    }

    /// Prepares machines only a little ahead of their launches, so that the first need not wait for
    /// the last.
    pub(super) fn prepare_due(&mut self, turn: &mut Turn) {
        if self.types.lookup.begin(turn.now) {
            self.effects.push_back(Effect::Types);
        }
        while self.types.lookup.answered.is_some()
            && self.work.preparing.len() + self.work.to_launch.len() < 2 * self.setup.workers
            && let Some(&key) = self.work.to_prepare.first().filter(|_| turn.spend())
        {
            self.work.to_prepare.remove(&key);
            self.prepare(turn, key);
        }
    }

    fn prepare(&mut self, turn: &mut Turn, key: MachineKey) {
        let Some(it) = super::launch::if_due(turn, key).filter(|it| it.prepared.is_none()) else { return };
        let subnets = match subnets(&it.spec, &it.constraints) {
            Ok(subnets) => subnets,
            Err(why) => return super::retry::give_up(turn, key, &why),
        };
        let settings = &self.setup.settings;
        let preparation = Preparation {
            draft: Launch { subnets, ..draft(&turn.store.fleet().name, it, "") },
            wanted: Wanted {
                base: it.spec.base.clone(),
                arch: it.constraints.arch().unwrap_or_default().into(),
                region: self.setup.region.clone(),
                stream: settings.image_stream.clone(),
                agent_version: settings.agent_version.clone(),
            },
            lacks_credentials: it.credentials.is_none(),
            spec: it.spec.clone(),
            types: self.types.known.clone(),
        };
        if it.stage == Stage::New {
            let begun = (Stage::Due(Timestamp::default()), "starting".into());
            turn.write(|tx| tx.update_provision(key, |it| (it.stage, it.message) = begun));
        }
        self.work.preparing.insert(key);
        self.effects.push_back(Effect::Prepare { machine: key, preparation: Box::new(preparation) });
    }

    pub(super) fn handle_prepared(
        &mut self,
        turn: &mut Turn,
        key: MachineKey,
        constraints: &MachineConstraints,
        result: Result<(Prepared, Credentials), Unprepared>,
    ) {
        self.work.preparing.remove(&key);
        self.work.changed.insert(key);
        if super::launch::if_due(turn, key)
            .is_none_or(|it| it.prepared.is_some() || it.constraints != *constraints)
        {
            return;
        }
        match result {
            Ok((prepared, credentials)) => turn.write(|tx| {
                tx.update_provision(key, |it| {
                    it.prepared = Some(Arc::new(prepared));
                    it.credentials.get_or_insert(credentials);
                    if std::mem::take(&mut it.failed_lookups) > 0 {
                        it.message = "starting".into();
                    }
                });
            }),
            Err(Unprepared::Failed(awaited)) => self.await_lookup(turn, key, &awaited),
            Err(Unprepared::Rejected(why)) => super::retry::give_up(turn, key, &why),
            Err(Unprepared::Broker(error)) if self.gate.absorbs(turn, Some(&error)) => {}
            Err(Unprepared::Broker(error)) => {
                if let Some(it) = provision(turn.store, key).filter(|_| self.setup.on_error == OnError::Stop)
                {
                    let message = format!("deriving the zones of machine {}: {error}", it.spec.id);
                    return self.call_failed(turn, "", "", message);
                }
                match error {
                    BrokerError::Rejected(why) => super::retry::give_up(turn, key, &why),
                    error => self.await_lookup(turn, key, &format!("the zones of its placement: {error}")),
                }
            }
        }
    }
}
