//! Starting one instance. The same launch always makes the same request, as its token demands.

use std::collections::BTreeMap;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;

use super::client::{Request, Session};
use super::failure::Failure;
use super::{Ec2Broker, instances, user_data};
use crate::model::instance_type::arch_or_default;
use crate::model::{Instance, Launch};
use crate::ports::BrokerError;

const MAX_TOKEN_BYTES: usize = 64;
const MAX_TAG_VALUE_BYTES: usize = 256;
const MAX_IMAGES_KEPT: usize = 256;

/// An image's root volume.
#[derive(Clone)]
pub(super) struct RootDevice {
    name: String,
    size_gib: u64,
}

impl Ec2Broker {
    pub(super) fn launch(
        &self,
        session: &Session,
        launch: &Launch,
        status: &dyn Fn(&str),
    ) -> Result<Instance, BrokerError> {
        let (kind, image) = self.type_and_image(launch).map_err(BrokerError::Rejected)?;
        let request = self.basics(launch).map_err(BrokerError::Rejected)?;
        let request = request.with("InstanceType", kind).with("ImageId", image);
        let request = self.with_network(request, launch, self.subnet_for(session, launch)?);
        let root = self.root_device(session, launch, image)?;
        let request = self.with_root_disk(request, launch, root.as_ref());

        status(&format!("launching {kind} from {image}"));
        let answer = session.settled(
            || session.send(&request),
            |result| result.as_ref().is_err_and(|it| it.code() == "InvalidGroup.NotFound"),
        );
        let answer = match answer {
            Ok(answer) => answer,
            Err(failure) if failure.code() == "IdempotentParameterMismatch" => {
                return instance_of_token(session, launch)
                    .ok_or_else(|| failure.of_launch())
                    .and_then(if_alive);
            }
            Err(failure) => return Err(failure.of_launch()),
        };
        let item = answer.items("instancesSet").find(|item| !item.get("instanceId").is_empty());
        let item =
            item.ok_or_else(|| BrokerError::Unknown("RunInstances: the answer names no instance".into()))?;
        let mut instance = if_alive(instances::read(item))?;
        // The answer may leave out tags that the instance has.
        instance.tags.extend(self.tags(launch));
        let hardware = &mut instance.hardware;
        hardware.root_disk_mib = root.map(|root| root.size_gib.saturating_mul(1024));
        hardware.root_disk_source = launch.constraints.root_disk_source().unwrap_or_default().into();
        if let Some(kind) = &launch.instance_type {
            (hardware.cores, hardware.memory_mib) = (Some(kind.cores), Some(kind.memory_mib));
            (hardware.cpu_power, hardware.tags) = (kind.cpu_power, kind.tags.clone());
        }
        Ok(instance)
    }

    fn type_and_image<'a>(&'a self, launch: &'a Launch) -> Result<(&'a str, &'a str), String> {
        let (chosen, constraints) = (launch.instance_type.as_ref(), &launch.constraints);
        let kind = chosen.map(|kind| &*kind.name).or(constraints.instance_type());
        let arch = arch_or_default(chosen.map(|kind| &*kind.arch).or(constraints.arch()).unwrap_or_default());
        let image = launch.image.as_ref().map(|image| &*image.id).or(constraints.image_id());
        let image = image.or(self.settings.images.get(arch).map(String::as_str));
        let no_image =
            || format!("there is no image for {arch}: give one in the setting images, a catalog or image-id");
        Ok((kind.ok_or("the launch names no instance type")?, image.ok_or_else(no_image)?))
    }

    fn basics(&self, launch: &Launch) -> Result<Request, String> {
        if !(1..=MAX_TOKEN_BYTES).contains(&launch.token.len()) || !launch.token.is_ascii() {
            return Err(format!("a launch's token must be 1 to {MAX_TOKEN_BYTES} ASCII characters"));
        }
        let user_data = user_data::render(&self.settings.user_data, launch)?;
        let needs_token = !self.settings.allow_imdsv1;
        let hop_limit = self.settings.metadata_hop_limit.or(needs_token.then_some(1));
        let mut request = Request::new("RunInstances")
            .with("MinCount", 1)
            .with("MaxCount", 1)
            .with("ClientToken", &launch.token)
            .with_any("Placement.AvailabilityZone", Some(&launch.zone).filter(|zone| !zone.is_empty()))
            .with_any("MetadataOptions.HttpTokens", needs_token.then_some("required"))
            .with_any("MetadataOptions.HttpPutResponseHopLimit", hop_limit)
            .with_any("KeyName", self.settings.key_name.as_ref())
            .with_any("UserData", (!user_data.is_empty()).then(|| BASE64_STANDARD.encode(user_data)));
        if let Some(profile) =
            launch.constraints.instance_role().or(self.settings.instance_profile.as_deref())
        {
            let by = if profile.starts_with("arn:") { "Arn" } else { "Name" };
            request = request.with(format!("IamInstanceProfile.{by}"), profile);
        }
        for (resource, list) in [("instance", "TagSpecification.1"), ("volume", "TagSpecification.2")] {
            request = request.with(format!("{list}.ResourceType"), resource);
            for ((key, value), n) in self.tags(launch).into_iter().zip(1..) {
                request = request
                    .with(format!("{list}.Tag.{n}.Key"), key)
                    .with(format!("{list}.Tag.{n}.Value"), value);
            }
        }
        Ok(request)
    }

    fn tags(&self, launch: &Launch) -> BTreeMap<String, String> {
        let mut name = format!("{}-{}", launch.fleet, launch.machine);
        name.truncate(name.floor_char_boundary(MAX_TAG_VALUE_BYTES));
        let mut tags = BTreeMap::from([("Name".into(), name)]);
        tags.extend(self.settings.tags.clone().into_iter().chain(launch.tags.clone()));
        tags
    }

    /// A public address can be asked for only on an interface, which must then carry the rest too.
    fn with_network(&self, request: Request, launch: &Launch, subnet: Option<String>) -> Request {
        let groups = &self.settings.security_groups;
        match launch.constraints.allocate_public_ip() {
            None => request.with_any("SubnetId", subnet).with_list("SecurityGroupId", groups),
            Some(public) => request
                .with("NetworkInterface.1.DeviceIndex", 0)
                .with("NetworkInterface.1.AssociatePublicIpAddress", public)
                .with("NetworkInterface.1.DeleteOnTermination", true)
                .with_any("NetworkInterface.1.SubnetId", subnet)
                .with_list("NetworkInterface.1.SecurityGroupId", groups),
        }
    }

    fn with_root_disk(&self, request: Request, launch: &Launch, root: Option<&RootDevice>) -> Request {
        let Some(root) = root else { return request };
        request
            .with("BlockDeviceMapping.1.DeviceName", &root.name)
            .with("BlockDeviceMapping.1.Ebs.VolumeSize", root.size_gib)
            .with("BlockDeviceMapping.1.Ebs.DeleteOnTermination", true)
            .with_any("BlockDeviceMapping.1.Ebs.VolumeType", launch.constraints.root_disk_source())
            .with_any("BlockDeviceMapping.1.Ebs.Encrypted", self.settings.encrypt_root_disk.then_some(true))
    }

    /// The root volume to ask for, which is never smaller than the image's. `None` if the image's will do.
    fn root_device(
        &self,
        session: &Session,
        launch: &Launch,
        image: &str,
    ) -> Result<Option<RootDevice>, BrokerError> {
        let size_mib = launch.constraints.root_disk_mib();
        if size_mib.is_none()
            && launch.constraints.root_disk_source().is_none()
            && !self.settings.encrypt_root_disk
        {
            return Ok(None);
        }
        let known = self.root_devices.lock().get(image).cloned();
        let root = known.map_or_else(|| describe_root_device(session, image), Ok)?;
        let mut kept = self.root_devices.lock();
        if kept.len() >= MAX_IMAGES_KEPT {
            kept.clear();
        }
        kept.insert(image.into(), root.clone());
        Ok(Some(RootDevice { size_gib: root.size_gib.max(size_mib.unwrap_or(0).div_ceil(1024)), ..root }))
    }
}

fn describe_root_device(session: &Session, id: &str) -> Result<RootDevice, BrokerError> {
    let answer = session
        .send(&Request::new("DescribeImages").with_list("ImageId", [id]))
        .map_err(Failure::before_launch)?;
    let image = answer.items("imagesSet").next();
    let image = image.ok_or_else(|| BrokerError::ZoneIndependent(format!("there is no image {id:?}")))?;
    let name = image.get("rootDeviceName");
    let root = image.items("blockDeviceMapping").find(|it| it.get("deviceName") == name);
    let size_gib = root.and_then(|it| it.number("ebs/volumeSize"));
    let fixed = || {
        BrokerError::Rejected(format!("image {id:?} has no EBS root volume, so its root disk cannot be set"))
    };
    Ok(RootDevice { name: name.into(), size_gib: size_gib.ok_or_else(fixed)? })
}

/// The token of an instance that is terminated is spent, and this failure gets the machine a new one.
fn if_alive(instance: Instance) -> Result<Instance, BrokerError> {
    match instance.terminated {
        true => Err(BrokerError::Failed(format!("this launch made {}, which is terminated", instance.id))),
        false => Ok(instance),
    }
}

/// The instance that the launch's token made before the request changed, in whatever state.
fn instance_of_token(session: &Session, launch: &Launch) -> Option<Instance> {
    let found =
        instances::describe_in(&[], session, &format!("tag:{}", Launch::TOKEN_TAG), &[&launch.token]).ok()?;
    let ours = found.into_values().filter(|instance| instance.tag(Launch::FLEET_TAG) == Some(&launch.fleet));
    ours.min_by_key(|instance| instance.terminated)
}
