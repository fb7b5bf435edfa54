//! The keys, paths and image that appear in a cluster and in applications' settings.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::model::Error;

/// The names that fleetcore writes into a cluster and reads from an application's settings.
///
/// The default uses the prefix `fleetcore/`; [`Naming::juju`] uses Juju's names. A fleet that has
/// objects in a cluster must keep its labels, or it no longer finds them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Naming {
    /// The label that holds the fleet's id.
    pub fleet_label: String,
    /// The label that holds the application's name.
    pub application_label: String,
    /// The label that holds the application's name on its operator pod.
    pub operator_label: String,
    /// The label that holds the store's name on a claim.
    pub storage_label: String,
    /// Whether objects also get `app.kubernetes.io/name` and `app.kubernetes.io/managed-by`.
    pub standard_labels: bool,
    /// The annotation that holds the fleet's id.
    pub fleet_annotation: String,
    /// The annotation that holds the controller's id.
    pub controller_annotation: String,
    /// The annotation that marks a controller's namespace.
    pub is_controller_annotation: String,
    /// The annotation that holds the package's modified version.
    pub version_annotation: String,
    /// The annotation that holds the application's incarnation.
    pub incarnation_annotation: String,
    /// The annotation that holds the suffix of an application's claims.
    pub suffix_annotation: String,
    /// The annotation that holds a pod's unit.
    pub unit_annotation: String,
    /// The tag that holds the fleet's id.
    pub fleet_tag: String,
    /// The tag that holds the controller's id.
    pub controller_tag: String,
    /// The tag that holds the name of a filesystem's application.
    pub storage_owner_tag: String,
    /// The setting that holds an exposed application's host name.
    pub hostname_key: String,
    /// The setting that holds an exposed application's path.
    pub path_key: String,
    /// What the settings of an application's service start with.
    pub service_prefix: String,
    /// What the settings of an application's ingress start with.
    pub ingress_prefix: String,
    /// The directory under which a store is mounted when it names no location.
    pub storage_location: String,
    /// The operator's image, without a tag. fleetcore has no operator of its own, so it is empty
    /// by default.
    pub operator_image: String,
}

impl Default for Naming {
    fn default() -> Self {
        Self {
            fleet_label: "fleetcore/fleet".into(),
            application_label: "fleetcore/application".into(),
            operator_label: "fleetcore/operator".into(),
            storage_label: "fleetcore/storage".into(),
            standard_labels: true,
            fleet_annotation: "fleetcore/fleet".into(),
            controller_annotation: "fleetcore/controller".into(),
            is_controller_annotation: "fleetcore/is-controller".into(),
            version_annotation: "fleetcore/modified-version".into(),
            incarnation_annotation: "fleetcore/incarnation".into(),
            suffix_annotation: "fleetcore/storage-suffix".into(),
            unit_annotation: "fleetcore/unit".into(),
            fleet_tag: "fleetcore-fleet".into(),
            controller_tag: "fleetcore-controller".into(),
            storage_owner_tag: "fleetcore-storage-owner".into(),
            hostname_key: "external-hostname".into(),
            path_key: "application-path".into(),
            service_prefix: "kubernetes-service-".into(),
            ingress_prefix: "kubernetes-ingress-".into(),
            storage_location: "/var/lib/fleetcore/storage".into(),
            operator_image: String::new(),
        }
    }
}

impl Naming {
    /// Juju's names. The fleet's label and the incarnation have none there, and keep ours.
    pub fn juju() -> Self {
        Self {
            application_label: "juju-app".into(),
            operator_label: "juju-operator".into(),
            storage_label: "juju-storage".into(),
            standard_labels: false,
            fleet_annotation: "juju.io/model".into(),
            controller_annotation: "juju.io/controller".into(),
            is_controller_annotation: "juju.io/is-controller".into(),
            version_annotation: "juju.io/charm-modified-version".into(),
            suffix_annotation: "juju-app-uuid".into(),
            unit_annotation: "juju.io/unit".into(),
            fleet_tag: "juju-model-uuid".into(),
            controller_tag: "juju-controller-uuid".into(),
            storage_owner_tag: "juju-storage-owner".into(),
            hostname_key: "juju-external-hostname".into(),
            path_key: "juju-application-path".into(),
            storage_location: "/var/lib/juju/storage".into(),
            operator_image: "docker.io/jujusolutions/jujud-operator".into(),
            ..Self::default()
        }
    }
}

/// Reads the name of a preset: `fleetcore` or `juju`.
impl FromStr for Naming {
    type Err = Error;

    fn from_str(preset: &str) -> Result<Self, Error> {
        match preset {
            "fleetcore" => Ok(Self::default()),
            "juju" => Ok(Self::juju()),
            _ => Err(Error::Invalid(format!("the naming {preset:?} is not one of fleetcore, juju"))),
        }
    }
}

/// Reads a naming that is written out, or given as the name of a preset.
pub(crate) fn naming_or_preset<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Naming, D::Error> {
    use serde::de::Error;
    match serde_json::Value::deserialize(from)? {
        serde_json::Value::String(preset) => preset.parse().map_err(Error::custom),
        written => Naming::deserialize(written).map_err(Error::custom),
    }
}
