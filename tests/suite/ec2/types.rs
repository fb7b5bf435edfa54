//! Which instance types are offered, and at what cost.

use fleetcore::{Device, InstanceType};
use serde_json::json;

use super::fake::Fake;
use super::*;

#[test]
fn types_cost_their_lowest_spot_price() {
    let types = Fake::start().broker(json!({})).instance_types(&call()).unwrap();
    let costs: Vec<_> = types.iter().map(|it| (&*it.name, it.cost, it.zones.len())).collect();
    assert_eq!(costs, [("m5.2xlarge", 160_000, 2), ("m5.large", 40_000, 2), ("m5.xlarge", 80_000, 2)]);
}

#[test]
fn special_hardware_is_chosen_only_when_it_is_asked_for() {
    let fake = Fake::start();
    fake.cloud().sells_special = true;
    for (listed, constraints, expected) in [
        (json!([]), "cores=8", "m5.2xlarge"),
        (json!([]), "tags=gpu", "g5.big"),
        (json!([]), "tags=metal", "m5.metal m5d.metal"),
        (json!([]), "tags=metal,gpu", "g5.metal"),
        (json!([]), "tags=accelerator", "f2.big inf1.big trn1.big vt1.big"),
        (json!([]), "instance-type=g5.metal", "g5.metal"),
        // The fake ignores the filter, so these show only what the list asks for.
        (json!(["m5.*", "*.big"]), "cores=8", "m5.2xlarge"),
        (json!(["g5.*", "m5.metal"]), "cores=16", "g5.big m5.metal"),
        (json!(["m5*.metal"]), "cores=16", "m5.metal m5d.metal"),
    ] {
        let types = fake.broker(json!({"instance_types": listed})).instance_types(&call()).unwrap();
        let found = InstanceType::matching(&types, "", &constraints.parse().unwrap()).unwrap();
        assert_eq!(Vec::from_iter(found.iter().map(|it| &*it.name)).join(" "), expected, "{constraints}");
    }
}

#[test]
fn a_types_gpus_are_its_devices() {
    let fake = Fake::start();
    fake.cloud().sells_special = true;
    let types = fake.broker(json!({})).instance_types(&call()).unwrap();
    let devices = Vec::from_iter(types.into_iter().flat_map(|it| it.devices));
    let whole = Device::numbered("nvidia/gpu/A10G", 4).attribute("memory", "24576 MiB");
    assert_eq!(devices, [whole, Device::numbered("nvidia/gpu/L4", 1)]);
}
