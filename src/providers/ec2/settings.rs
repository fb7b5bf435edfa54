//! What a host tells the broker.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::Deserialize;

use super::{CredentialSource, user_data};

/// Where and how an [`Ec2Broker`](super::Ec2Broker) launches. Only `region` and `credentials` are
/// required.
#[derive(Clone, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Ec2Settings {
    /// The region, such as `eu-west-1`.
    pub region: String,
    /// Where the credentials come from.
    pub credentials: CredentialSource,
    /// The URL of the API; the region's own by default.
    pub endpoint: Option<String>,
    /// A PEM file of the certificate authorities to trust, in place of the system's.
    pub ca_file: Option<PathBuf>,
    /// The image for each architecture (`amd64`, `arm64`), for launches that name none. If there
    /// are any, only types of these architectures are offered.
    #[serde(default)]
    pub images: BTreeMap<String, String>,
    /// Launch in the subnets of this VPC.
    pub vpc: Option<String>,
    /// Launch in these subnets, by id. With neither this nor `vpc`, each zone's default subnet is used.
    #[serde(default)]
    pub subnets: Vec<String>,
    /// The ids of every instance's security groups; the VPC's default group if there are none.
    #[serde(default)]
    pub security_groups: Vec<String>,
    /// The name or ARN of the instance profile, for machines without an `instance-role` constraint.
    pub instance_profile: Option<String>,
    /// The name of a key pair.
    pub key_name: Option<String>,
    /// Tags for every instance and its volumes. A machine's own take precedence.
    #[serde(default)]
    pub tags: BTreeMap<String, String>,
    /// The user data, in which placeholders such as `{{fleetcore.machine}}` become quoted words.
    #[serde(default)]
    pub user_data: String,
    /// Whether root disks are encrypted even if the image and the account do not ask for it.
    #[serde(default)]
    pub encrypt_root_disk: bool,
    /// Leaves it to the image and the account whether the metadata service, which serves the user
    /// data, needs a token. Otherwise it always does.
    #[serde(default)]
    pub allow_imdsv1: bool,
    /// How many network hops a token of the metadata service travels, from 1 to 64. The default of 1
    /// keeps it from containers on a bridge; with `allow_imdsv1` the default is the image's.
    pub metadata_hop_limit: Option<u32>,
    /// The types to offer, by name or with `*`, as in `m7i.*`; all by default.
    #[serde(default)]
    pub instance_types: Vec<String>,
    /// Each type's price for an hour. If there are none, spot prices stand in.
    #[serde(default)]
    pub prices: BTreeMap<String, f64>,
}

/// EC2 takes this many values in the filters of one request.
pub(super) const MAX_FILTER_VALUES: usize = 200;

impl Ec2Settings {
    /// The defaults for this region.
    pub fn new(region: impl Into<String>, credentials: CredentialSource) -> Self {
        Self {
            region: region.into(),
            credentials,
            endpoint: None,
            ca_file: None,
            images: BTreeMap::new(),
            vpc: None,
            subnets: Vec::new(),
            security_groups: Vec::new(),
            instance_profile: None,
            key_name: None,
            tags: BTreeMap::new(),
            user_data: String::new(),
            encrypt_root_disk: false,
            allow_imdsv1: false,
            metadata_hop_limit: None,
            instance_types: Vec::new(),
            prices: BTreeMap::new(),
        }
    }

    pub(super) fn check(&self) -> Result<(), String> {
        // The region becomes part of a host name and of a header.
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        if self.region.is_empty() || !self.region.chars().all(is_plain) {
            return Err(format!("region {:?} is not a name such as \"eu-west-1\"", self.region));
        }
        if let Some(arch) = self.images.keys().find(|arch| !matches!(arch.as_str(), "amd64" | "arm64")) {
            return Err(format!("images has the architecture {arch:?}, which is not amd64 or arm64"));
        }
        check_ids("images", "ami-", self.images.values())?;
        check_ids("vpc", "vpc-", &self.vpc)?;
        check_ids("subnets", "subnet-", &self.subnets)?;
        check_ids("security_groups", "sg-", &self.security_groups)?;
        for (key, list) in [("subnets", &self.subnets), ("instance_types", &self.instance_types)] {
            if list.len() >= MAX_FILTER_VALUES {
                return Err(format!("{key} may have at most {} entries", MAX_FILTER_VALUES - 1));
            }
        }
        if let Some((name, _)) = self.prices.iter().find(|(_, price)| !price.is_finite() || **price < 0.0) {
            return Err(format!("the price of {name:?} is not a non-negative number"));
        }
        if let Some(limit) = self.metadata_hop_limit.filter(|limit| !(1..=64).contains(limit)) {
            return Err(format!("metadata_hop_limit is {limit}, which is not from 1 to 64"));
        }
        user_data::render(&self.user_data, &Default::default()).map(drop)
    }
}

fn check_ids<'a>(key: &str, prefix: &str, ids: impl IntoIterator<Item = &'a String>) -> Result<(), String> {
    let is_id = |id: &str| {
        id.strip_prefix(prefix)
            .is_some_and(|rest| !rest.is_empty() && rest.chars().all(|c| c.is_ascii_alphanumeric()))
    };
    let wrong = ids.into_iter().find(|id| !is_id(id));
    wrong.map_or(Ok(()), |id| {
        Err(format!("{key} has {id:?}, which is not an id such as \"{prefix}0a1b2c3d\""))
    })
}

/// User data and endpoints may hold secrets.
impl fmt::Debug for Ec2Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ec2Settings")
            .field("region", &self.region)
            .field("credentials", &self.credentials)
            .finish_non_exhaustive()
    }
}
