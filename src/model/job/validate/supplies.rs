//! Checks the devices and volumes that a group asks of its machines.

use std::collections::BTreeMap;

use super::placement::Level;
use super::{Checker, quoted};
use crate::model::Device;
use crate::model::device::{MAX_DEVICES, is_device_name};
use crate::model::job::device::is_device_reference;
use crate::model::job::kept::Place;
use crate::model::job::{Constraint, Group, Operand, Resources, TaskDevice, VolumeMount, VolumeRequest};

const MAX_DEVICE_BLOCKS: usize = 16;

impl Checker {
    pub(super) fn devices(&mut self, resources: &Resources) {
        let requests: Vec<TaskDevice> =
            self.block(Place::Resources, &resources.extra, "Devices").unwrap_or_default();
        if requests.len() > MAX_DEVICE_BLOCKS {
            return self.fail(
                "Devices",
                format!("Task has more than the limit of {MAX_DEVICE_BLOCKS} device blocks"),
            );
        }
        self.each("Devices", &requests, Self::device);
    }

    fn device(&mut self, request: &TaskDevice) {
        let TaskDevice { name, count, share, constraints, affinities } = request;
        if !is_device_name(name) {
            let forms = "write type, vendor/type or vendor/type/model";
            self.fail("Name", format!("Invalid device name {}: {forms}", quoted(name)));
        }
        if !(1..=MAX_DEVICES).contains(count) {
            self.fail("Count", format!("Device count must be from 1 to {MAX_DEVICES}; got {count}"));
        }
        if *share > Device::WHOLE {
            self.fail("Share", format!("Device share is in thousandths, of at most 1000; got {share}"));
        } else if *share > 0 && *count > 1 {
            self.fail("Share", format!("A share is of one device, and the count is {count}"));
        }
        self.placement(Level::Task, constraints, affinities);
        self.each("Constraints", constraints, Self::device_references);
        self.each("Affinities", affinities, |checker, it| checker.device_references(&it.condition));
    }

    fn device_references(&mut self, condition: &Constraint) {
        for (field, text) in [("LTarget", &condition.attribute), ("RTarget", &condition.value)] {
            if matches!(Operand::new(text), Operand::Reference(name) if !is_device_reference(&name)) {
                let known =
                    "${device.vendor}, ${device.type}, ${device.model}, ${device.ids} or ${device.attr.KEY}";
                self.fail(field, format!("A device has no {}; use {known}", quoted(text)));
            }
        }
    }

    pub(super) fn volumes(&mut self, group: &Group) {
        let volumes: BTreeMap<String, VolumeRequest> =
            self.block(Place::Group, &group.extra, "Volumes").unwrap_or_default();
        for (name, volume) in &volumes {
            self.within(format!("Volumes.{}", name.escape_debug()), |checker| checker.volume(volume));
        }
        self.each("Tasks", &group.tasks, |checker, task| {
            let mounts: Vec<VolumeMount> =
                checker.block(Place::Task, &task.extra, "VolumeMounts").unwrap_or_default();
            checker.each("VolumeMounts", &mounts, |checker, mount| checker.mount(mount, &volumes));
        });
    }

    fn mount(&mut self, mount: &VolumeMount, volumes: &BTreeMap<String, VolumeRequest>) {
        if !volumes.contains_key(&mount.volume) {
            self.fail("Volume", format!("The group has no volume {}", quoted(&mount.volume)));
        }
        if mount.destination.is_empty() {
            self.fail("Destination", "Volume mount has no destination");
        }
        if !["", "private", "host-to-task", "bidirectional"].contains(&mount.propagation_mode.as_str()) {
            let (mode, known) = (quoted(&mount.propagation_mode), "private, host-to-task or bidirectional");
            self.fail("PropagationMode", format!("Invalid propagation_mode {mode}; use {known}"));
        }
        if !["", "z", "Z"].contains(&mount.selinux_label.as_str()) {
            self.fail(
                "SELinuxLabel",
                format!("Invalid selinux_label {}; use z or Z", quoted(&mount.selinux_label)),
            );
        }
    }

    fn volume(&mut self, volume: &VolumeRequest) {
        if volume.source.is_empty() {
            self.fail("Source", "Volume has no source");
        }
        if !volume.is_of_host() && volume.kind != "csi" {
            self.fail("Type", format!("Invalid volume type {}; use host or csi", quoted(&volume.kind)));
        }
        let exclusive = "single-node-single-writer";
        let modes =
            ["", "single-node-reader-only", "single-node-writer", "single-node-multi-writer", exclusive];
        if volume.is_of_host() && !modes.contains(&volume.access_mode.as_str()) {
            let (mode, known) = (quoted(&volume.access_mode), modes[1..4].join(", "));
            self.fail(
                "AccessMode",
                format!("Invalid access_mode {mode} for a host volume; use one of {known}"),
            );
        }
        for (key, what, is_given) in [
            ("PerAlloc", "per_alloc", volume.per_alloc),
            ("Sticky", "sticky; set it in ephemeral_disk to keep the machine", volume.sticky),
            ("AccessMode", exclusive, volume.access_mode == exclusive),
        ] {
            if is_given && volume.is_of_host() {
                self.fail(key, format!("A host volume cannot be {what}"));
            }
        }
    }
}
