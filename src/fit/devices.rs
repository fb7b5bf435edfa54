//! Choosing an allocation's devices.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::needs::Needs;
use super::site::Site;
use crate::model::job::{Condition, Constraint, Patterns, TaskDevice};
use crate::model::{AssignedDevice, Device, Profile};

/// A [`TaskDevice`], compiled. A condition that does not compile holds nowhere.
pub(super) struct DeviceFilter {
    pub request: TaskDevice,
    constraints: Vec<Option<Condition>>,
    affinities: Vec<(Option<Condition>, i32)>,
}

/// One device that suits a request.
struct Choice<'a> {
    device: &'a Device,
    id: &'a str,
    /// The sum of the weights of the affinities that it meets.
    weight: i64,
}

impl DeviceFilter {
    pub(super) fn new(request: &TaskDevice, patterns: &mut Patterns) -> Self {
        let mut compile = |it: &Constraint| it.compile_with(patterns).ok();
        Self {
            constraints: request.constraints.iter().map(&mut compile).collect(),
            affinities: request.affinities.iter().map(|it| (compile(&it.condition), it.weight)).collect(),
            request: request.clone(),
        }
    }

    /// Those of one model.
    fn choices_of<'a>(&self, device: &'a Device) -> impl Iterator<Item = Choice<'a>> {
        let judge = move |id: &str| {
            let holds = |it: &Option<Condition>| it.as_ref().is_some_and(|it| it.holds_for(device, id));
            let weights =
                self.affinities.iter().filter(|(it, _)| holds(it)).map(|(_, weight)| i64::from(*weight));
            self.constraints.iter().all(holds).then(|| weights.sum())
        };
        let mut conditions =
            self.constraints.iter().chain(self.affinities.iter().map(|(it, _)| it)).flatten();
        let shared = match self.request.names(device) {
            true => (!conditions.any(Condition::names_device_ids)).then(|| judge("")),
            false => Some(None),
        };
        let ids = device.ids.iter().take_while(move |_| shared != Some(None));
        ids.filter_map(move |id| Some(Choice { device, id, weight: shared.unwrap_or_else(|| judge(id))? }))
    }

    fn choices<'a>(&self, profile: &'a Profile) -> impl Iterator<Item = Choice<'a>> {
        profile.devices.iter().flat_map(|device| self.choices_of(device))
    }

    /// The first `count` of one model among `choices`.
    fn pick<'a>(&self, choices: Vec<Choice<'a>>) -> Option<Vec<Choice<'a>>> {
        let mut by_model: BTreeMap<&str, Vec<Choice>> = BTreeMap::new();
        choices.into_iter().find_map(|choice| {
            let alike = by_model.entry(&choice.device.name).or_default();
            alike.push(choice);
            (alike.len() >= self.request.count as usize).then(|| std::mem::take(alike))
        })
    }

    /// The weight of the affinities that the machine's best devices meet; none if it has too few that suit.
    pub(super) fn best_weight(&self, profile: &Profile) -> Option<i64> {
        let mut choices = Vec::from_iter(self.choices(profile));
        choices.sort_by_key(|it| Reverse(it.weight));
        Some(self.pick(choices)?.last()?.weight)
    }

    /// Whether the machine has enough that suit, free or not.
    pub(super) fn is_offered_by(&self, profile: &Profile) -> bool {
        match self.request.count {
            1 => self.choices(profile).next().is_some(),
            _ => self.best_weight(profile).is_some(),
        }
    }

    pub(super) fn suits(&self, profile: &Profile, id: &str) -> bool {
        self.choices(profile).any(|it| it.id == id)
    }

    pub(super) fn suits_any_of(&self, device: &Device) -> bool {
        self.choices_of(device).next().is_some()
    }
}

/// Gives each request the devices that it prefers, and of those the fullest that have room, so that
/// whole ones stay free. One that a stopping allocation may still use is the last resort, because the
/// new allocation has to wait for it. It fails with the position of a request that it cannot meet.
pub(super) fn assign(needs: &Needs, site: &Site) -> Result<Vec<AssignedDevice>, usize> {
    // In a full fleet nearly every machine fails here.
    if let [only] = &needs.filter.devices[..] {
        let most_taken = u64::from(Device::WHOLE - only.request.thousandths());
        if only.choices(site.profile).all(|it| site.device_taken(it.id) > most_taken) {
            return Err(0);
        }
    }
    let filters = needs.filter.devices.iter().enumerate();
    let mut requests = Vec::from_iter(
        filters.map(|(at, filter)| (at, filter, Vec::from_iter(filter.choices(site.profile)))),
    );
    // A request that would take any device must not take the only one that suits another.
    requests.sort_by_key(|(_, filter, choices)| (choices.len(), Reverse(filter.request.thousandths())));
    let (mut assigned, mut added) = (Vec::new(), BTreeMap::new());
    for (at, filter, mut choices) in requests {
        let share = filter.request.thousandths();
        let after = |id: &str| site.device_taken(id) + added.get(id).unwrap_or(&0) + u64::from(share);
        let must_wait =
            |id: &str| after(id) + site.load.closing_devices.get(id).unwrap_or(&0) > Device::WHOLE.into();
        choices.retain(|it| after(it.id) <= Device::WHOLE.into());
        choices.sort_by_cached_key(|it| (Reverse(it.weight), must_wait(it.id), Reverse(after(it.id))));
        for Choice { device, id, .. } in filter.pick(choices).ok_or(at)? {
            *added.entry(id).or_default() += u64::from(share);
            let (task, name) = (needs.device_tasks[at].clone(), device.name.clone());
            assigned.push((at, AssignedDevice { task, name, id: id.into(), share }));
        }
    }
    assigned.sort_by_key(|(at, _)| *at);
    Ok(assigned.into_iter().map(|(_, device)| device).collect())
}

/// A request in words, such as `2 of device "nvidia/gpu"`.
pub(super) fn describe(request: &TaskDevice) -> String {
    let constrained = if request.constraints.is_empty() { "" } else { " that meet its constraints" };
    match request.share {
        0 => format!("{} of device {:?}{constrained}", request.count, request.name),
        share => format!("{share} thousandths of device {:?}{constrained}", request.name),
    }
}
