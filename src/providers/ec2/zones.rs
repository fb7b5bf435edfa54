//! Zones, and the subnets in them.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::Ec2Broker;
use super::client::{Request, Session};
use super::failure::Failure;
use crate::model::{Launch, Zone};
use crate::ports::BrokerError;

/// A burst of launches shares one look at the subnets.
const SUBNETS_KEPT: Duration = Duration::from_secs(60);

#[derive(Clone)]
struct Subnet {
    id: String,
    zone: String,
}

/// The subnets that the settings allow.
pub(super) struct KnownSubnets {
    subnets: Vec<Subnet>,
    read_at: Instant,
}

fn describe_subnets(
    session: &Session,
    ids: &[impl AsRef<str>],
    vpcs: &[String],
) -> Result<Vec<Subnet>, Failure> {
    let request = Request::new("DescribeSubnets")
        .with("MaxResults", 1000)
        .among("subnet-id", ids)
        .among("vpc-id", vpcs);
    let mut subnets = Vec::new();
    session.for_each(&request, "subnetSet", |it| {
        if it.get("state") == "available" {
            subnets.push(Subnet { id: it.get("subnetId").into(), zone: it.get("availabilityZone").into() });
        }
    })?;
    Ok(subnets)
}

/// The subnet that the launch's placement names, if it names one.
fn placed_subnet(launch: &Launch) -> Result<Option<&str>, BrokerError> {
    match launch.placement.split_once('=') {
        None if launch.placement.is_empty() => Ok(None),
        Some(("zone", _)) => Ok(None),
        Some(("subnet", id)) if !id.is_empty() => Ok(Some(id)),
        _ => Err(BrokerError::Rejected(format!(
            "placement {:?} is not zone=NAME or subnet=ID",
            launch.placement
        ))),
    }
}

/// The subnets of the launch's first space, which is the one that is honoured.
fn space_subnets(launch: &Launch) -> Option<Vec<Subnet>> {
    let subnets =
        launch.subnets.first()?.zones.iter().flat_map(|(id, zones)| {
            zones.iter().map(move |zone| Subnet { id: id.clone(), zone: zone.clone() })
        });
    Some(subnets.collect())
}

/// The zones that the launch's subnet or space leaves; none if it has neither.
pub(super) fn implied(session: &Session, launch: &Launch) -> Result<Vec<String>, BrokerError> {
    let subnets = match (placed_subnet(launch)?, space_subnets(launch)) {
        (Some(id), Some(space)) if space.iter().all(|subnet| subnet.id != id) => {
            let space = &launch.subnets[0].space;
            return Err(BrokerError::Rejected(format!("subnet {id:?} is not in space {space:?}")));
        }
        (Some(id), _) => Some(describe_subnets(session, &[id], &[])?)
            .filter(|found| !found.is_empty())
            .ok_or_else(|| BrokerError::Rejected(format!("there is no available subnet {id:?}")))?,
        (None, space) => space.unwrap_or_default(),
    };
    Ok(subnets.into_iter().map(|subnet| subnet.zone).collect::<BTreeSet<_>>().into_iter().collect())
}

impl Ec2Broker {
    /// `None` if the settings leave it to each zone's default subnet.
    fn allowed_subnets(
        &self,
        session: &Session,
        classify: fn(Failure) -> BrokerError,
    ) -> Result<Option<Vec<Subnet>>, BrokerError> {
        if self.settings.subnets.is_empty() && self.settings.vpc.is_none() {
            return Ok(None);
        }
        if let Some(known) =
            self.subnets.lock().as_ref().filter(|known| known.read_at.elapsed() < SUBNETS_KEPT)
        {
            return Ok(Some(known.subnets.clone()));
        }
        let subnets = describe_subnets(session, &self.settings.subnets, self.settings.vpc.as_slice())
            .map_err(classify)?;
        if subnets.is_empty() {
            let why = format!(
                "no available subnet in {} matches the settings vpc and subnets",
                self.settings.region
            );
            return Err(BrokerError::ZoneIndependent(why));
        }
        *self.subnets.lock() = Some(KnownSubnets { subnets: subnets.clone(), read_at: Instant::now() });
        Ok(Some(subnets))
    }

    pub(super) fn describe_zones(&self, session: &Session) -> Result<Vec<Zone>, BrokerError> {
        let allowed = self.allowed_subnets(session, BrokerError::from)?;
        let mut zones = Vec::new();
        session.for_each(&Request::new("DescribeAvailabilityZones"), "availabilityZoneInfo", |it| {
            let name = it.get("zoneName");
            // Local and Wavelength zones have no default subnet.
            let has_subnet = match &allowed {
                Some(subnets) => subnets.iter().any(|subnet| subnet.zone == name),
                None => matches!(it.get("zoneType"), "" | "availability-zone"),
            };
            zones.push(Zone {
                name: name.into(),
                available: has_subnet && it.get("zoneState") == "available",
            });
        })?;
        Ok(zones)
    }

    /// `None` leaves it to the zone's default subnet. The token picks among several, so that
    /// launches spread over them and a repeated launch is the same request.
    pub(super) fn subnet_for(
        &self,
        session: &Session,
        launch: &Launch,
    ) -> Result<Option<String>, BrokerError> {
        if let Some(id) = placed_subnet(launch)? {
            return Ok(Some(id.into()));
        }
        let subnets = match space_subnets(launch) {
            None => self.allowed_subnets(session, Failure::before_launch)?,
            space => space,
        };
        let Some(subnets) = subnets else { return Ok(None) };
        let in_zone =
            subnets.into_iter().filter(|subnet| launch.zone.is_empty() || subnet.zone == launch.zone);
        let ids: BTreeSet<String> = in_zone.map(|subnet| subnet.id).collect();
        let choice = crc32fast::hash(launch.token.as_bytes()) as usize % ids.len().max(1);
        let none =
            || BrokerError::Failed(format!("zone {:?} has no subnet that the machine may use", launch.zone));
        ids.into_iter().nth(choice).map(Some).ok_or_else(none)
    }
}
