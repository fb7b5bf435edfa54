use std::collections::BTreeSet;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use super::fake::{Fake, Fault, refusal};
use super::*;

fn with_instances(count: usize) -> (Fake, Ec2Broker, Vec<String>) {
    let fake = Fake::start();
    let broker = fake.broker(json!({}));
    let ids = (0..count).map(|n| start(&broker, &launch("f", &format!("t{n}"), "")).unwrap().id).collect();
    (fake, broker, ids)
}

#[test]
fn one_request_carries_the_token_tags_network_user_data_and_disk() {
    let fake = Fake::start();
    let broker = fake.broker(json!({
        "security_groups": ["sg-1", "sg-2"], "key_name": "ops", "instance_profile": "all", "encrypt_root_disk": true,
        "user_data": "join {{fleetcore.password}}", "tags": {"fleetcore-fleet": "not this"},
    }));
    let mut launch = launch("f", "t1", "root-disk=1G root-disk-source=gp3 instance-role=web");
    (launch.placement, launch.credentials.password) = ("subnet=subnet-1".into(), "hush".into());
    start(&broker, &launch).unwrap();
    let request = &fake.cloud().instances[0].request;
    for (name, value) in [
        ("ClientToken", "t1"),
        ("MaxCount", "1"),
        ("ImageId", "ami-1"),
        ("InstanceType", "m5.large"),
        ("SubnetId", "subnet-1"),
        ("SecurityGroupId.2", "sg-2"),
        ("KeyName", "ops"),
        ("IamInstanceProfile.Name", "web"),
        ("UserData", &BASE64_STANDARD.encode("join 'hush'")),
        ("BlockDeviceMapping.1.DeviceName", "/dev/xvda"),
        ("BlockDeviceMapping.1.Ebs.VolumeSize", "8"),
        ("BlockDeviceMapping.1.Ebs.VolumeType", "gp3"),
        ("BlockDeviceMapping.1.Ebs.Encrypted", "true"),
        ("TagSpecification.1.Tag.2.Key", "fleetcore-fleet"),
        ("TagSpecification.1.Tag.2.Value", "f"),
        ("TagSpecification.2.ResourceType", "volume"),
    ] {
        assert_eq!(request[name], value, "{name}");
    }
}

#[test]
fn the_metadata_service_needs_a_token_that_goes_one_hop_unless_the_settings_say_otherwise() {
    for (settings, expected) in [
        (json!({}), [Some("required"), Some("1")]),
        (json!({"metadata_hop_limit": 2}), [Some("required"), Some("2")]),
        (json!({"allow_imdsv1": true}), [None, None]),
        (json!({"allow_imdsv1": true, "metadata_hop_limit": 3}), [None, Some("3")]),
    ] {
        let fake = Fake::start();
        start(&fake.broker(settings), &launch("f", "t1", "")).unwrap();
        let request = &fake.cloud().instances[0].request;
        let option = |name| request.get(&format!("MetadataOptions.{name}")).map(String::as_str);
        assert_eq!(["HttpTokens", "HttpPutResponseHopLimit"].map(option), expected);
    }
}

#[test]
fn a_launch_that_was_made_without_metadata_options_is_found_when_it_is_repeated_with_them() {
    let (fake, broker, _) = with_instances(0);
    start(&fake.broker(json!({"allow_imdsv1": true})), &launch("f", "t1", "")).unwrap();
    assert_eq!(start(&broker, &launch("f", "t1", "")).unwrap().id, "i-0");
    fake.cloud().instances[0].state = "terminated";
    assert_eq!(class(&start(&broker, &launch("f", "t1", "")).unwrap_err()), "failed");
    assert_eq!(fake.cloud().instances.len(), 1);
}

#[test]
fn a_lost_answer_is_unknown_and_its_token_finds_the_same_instance() {
    let (fake, broker, _) = with_instances(0);
    fake.next("RunInstances", Fault::LoseAnswer);
    assert_eq!(class(&start(&broker, &launch("f", "t1", "")).unwrap_err()), "unknown");
    assert_eq!(start(&broker, &launch("f", "t1", "")).unwrap().id, "i-0");
    let changed = fake.broker(json!({"key_name": "new"}));
    assert_eq!(start(&changed, &launch("f", "t1", "")).unwrap().id, "i-0");
    fake.cloud().instances[0].unknown_for = 1;
    assert_eq!(class(&start(&changed, &launch("f", "t1", "")).unwrap_err()), "unknown");
    assert_eq!(fake.cloud().instances.len(), 1);
}

#[test]
fn a_token_whose_instance_is_terminated_is_a_failure() {
    let (_fake, broker, ids) = with_instances(1);
    broker.stop(&call(), &ids).unwrap();
    let expected = BrokerError::Failed("this launch made i-0, which is terminated".into());
    assert_eq!(start(&broker, &launch("f", "t0", "")), Err(expected));
}

#[test]
fn launches_spread_over_a_spaces_subnets_and_a_token_keeps_its_own() {
    let (fake, broker, _) = with_instances(0);
    let zones = json!({"subnet-1": ["us-east-1a"], "subnet-2": ["us-east-1a"], "subnet-3": ["us-east-1b"]});
    let mut launch = launch("f", "", "");
    launch.subnets = serde_json::from_value(json!([{"space": "db", "zones": zones}])).unwrap();
    assert_eq!(broker.derive_zones(&call(), &launch).unwrap(), ["us-east-1a", "us-east-1b"]);
    for token in (0..8).chain(0..8) {
        launch.token = format!("t{token}");
        start(&broker, &launch).unwrap();
    }
    let subnets: Vec<_> = fake.cloud().requests.iter().map(|request| request["SubnetId"].clone()).collect();
    assert_eq!(subnets[..8], subnets[8..]);
    assert_eq!(BTreeSet::from_iter(subnets), ["subnet-1".into(), "subnet-2".into()].into());
    launch.placement = "subnet=subnet-9".into();
    assert_eq!(class(&broker.derive_zones(&call(), &launch).unwrap_err()), "rejected");
}

#[test]
fn launch_errors_are_classified_by_what_can_help() {
    let (fake, broker, _) = with_instances(0);
    let class_of = |fault| {
        fake.next("RunInstances", fault);
        class(&start(&broker, &launch("f", "t1", "")).unwrap_err())
    };
    for (status, code, message, expected) in [
        (500, "InsufficientInstanceCapacity", "", "shortage"),
        (500, "InsufficientHostCapacity", "", "shortage"),
        (500, "InsufficientReservedInstanceCapacity", "", "shortage"),
        (500, "InsufficientCapacity", "", "shortage"),
        (500, "InsufficientVolumeCapacity", "", "failed"),
        (500, "InsufficientAddressCapacity", "", "failed"),
        (400, "InvalidZone.NotFound", "", "failed"),
        (400, "InvalidSubnetId.NotFound", "", "failed"),
        (400, "InvalidParameterValue", "Value (x) for parameter availabilityZone is invalid", "failed"),
        (400, "CustomerKeyHasBeenRevoked", "", "zone_independent"),
        (400, "PendingVerification", "", "zone_independent"),
        (400, "AuthFailure", "Not authorized for images", "zone_independent"),
        (400, "RequestExpired", "with keys that do not expire", "zone_independent"),
        (400, "RequestResourceCountExceeded", "", "throttled"),
        (400, "InsufficientFreeAddressesInSubnet", "", "failed"),
        (400, "InvalidSubnetID.NotFound", "", "failed"),
        (400, "VolumeTypeNotAvailableInZone", "", "failed"),
        (400, "Unsupported", "not in your requested Availability Zone", "failed"),
        (400, "Unsupported", "not with this image", "zone_independent"),
        (400, "InvalidInput", "No default subnet for availability zone: 'x'", "failed"),
        (400, "InvalidInput", "other", "zone_independent"),
        (400, "VcpuLimitExceeded", "", "zone_independent"),
        (403, "UnauthorizedOperation", "", "zone_independent"),
        (400, "InvalidParameterValue", "for parameter iamInstanceProfile.name", "zone_independent"),
        (400, "InvalidParameterValue", "other", "rejected"),
        (503, "RequestLimitExceeded", "", "throttled"),
        (503, "Client.RequestLimitExceeded", "", "throttled"),
        (500, "InternalError", "", "unknown"),
    ] {
        assert_eq!(class_of(refusal(status, code, message)), expected, "{code} {message}");
    }
    let codes = "InvalidClientTokenId MissingAuthenticationToken SignatureDoesNotMatch Blocked ExpiredToken";
    for code in codes.split(' ') {
        assert_eq!(class_of(refusal(401, code, "")), "invalid_credential", "{code}");
    }
    for (status, body) in [(502, "<html>"), (200, "<RunInstancesResponse>"), (200, "<RunInstancesResponse/>")]
    {
        assert_eq!(class_of(Fault::Answer(status, body.into())), "unknown", "{body}");
    }
}

#[test]
fn a_failure_before_the_launch_is_sent_leaves_no_doubt() {
    let (fake, broker, _) = with_instances(0);
    fake.next("DescribeImages", Fault::LoseAnswer);
    assert_eq!(class(&start(&broker, &launch("f", "t1", "root-disk=9G")).unwrap_err()), "throttled");
    assert_eq!(class(&start(&broker, &launch("f", "t1", "arch=arm64")).unwrap_err()), "rejected");
    assert_eq!(class(&start(&broker, &launch("f", &"t".repeat(65), "")).unwrap_err()), "rejected");
    assert_eq!(fake.cloud().requests.len(), 1);
}

#[test]
fn throttling_is_reported_at_once() {
    let (fake, broker, ids) = with_instances(1);
    for action in ["DescribeInstances", "TerminateInstances"] {
        fake.next(action, refusal(503, "RequestLimitExceeded", "Request limit exceeded."));
    }
    let throttled =
        |action| BrokerError::Throttled(format!("{action}: RequestLimitExceeded: Request limit exceeded."));
    assert_eq!(broker.list(&call(), "f", &[]), Err(throttled("DescribeInstances")));
    assert_eq!(broker.stop(&call(), &ids), Err(throttled("TerminateInstances")));
    assert_eq!(fake.cloud().requests.len(), 3);
}

#[test]
fn a_listing_follows_every_page_or_fails() {
    let (fake, broker, ids) = with_instances(6);
    fake.cloud().instances[1].state = "stopped";
    fake.cloud().instances[5].state = "shutting-down";
    assert_eq!(listed(&broker, "f", &[]), ids[..5]);
    assert!(broker.list(&call(), "f", &[]).unwrap()[1].powered_off);

    let answer =
        |body| Fault::Answer(200, format!("<DescribeInstancesResponse>{body}</DescribeInstancesResponse>"));
    let first_page = || answer("<reservationSet/><nextToken>2</nextToken>");
    for second_page in [Fault::LoseAnswer, answer(""), first_page()] {
        fake.next("DescribeInstances", first_page());
        fake.next("DescribeInstances", second_page);
        assert_eq!(class(&broker.list(&call(), "f", &[]).unwrap_err()), "zone_independent");
    }
}

#[test]
fn an_instance_of_the_fleet_that_is_asked_for_by_id_is_listed_as_terminated() {
    let (fake, broker, ids) = with_instances(3);
    fake.cloud().instances[1].state = "terminated";
    fake.cloud().instances[2].state = "terminated";
    let listed = broker.list(&call(), "f", &ids[..2]).unwrap();
    assert_eq!(
        Vec::from_iter(listed.iter().map(|it| (&it.id, it.terminated))),
        [(&ids[0], false), (&ids[1], true)]
    );
}

#[test]
fn many_taken_over_instances_are_asked_for_within_the_filter_limit() {
    let (fake, broker, _) = with_instances(1);
    let ids: Vec<_> = (0..450).rev().map(|n| format!("i-{n}")).collect();
    assert_eq!(listed(&broker, "other", &ids), ["i-0"]);
    let values = |request: &fake::Form| request.keys().filter(|name| name.contains(".Value.")).count();
    assert_eq!(fake.cloud().requests.iter().map(values).max(), Some(200));
}

#[test]
fn what_is_visible_late_is_waited_for() {
    let (fake, broker, _) = with_instances(0);
    fake.cloud().lag = 3;
    fake.next("RunInstances", refusal(400, "InvalidGroup.NotFound", ""));
    let ids = [start(&broker, &launch("f", "t1", "")).unwrap().id];
    assert!(listed(&broker, "f", &[]).is_empty());
    assert_eq!(broker.instance_zones(&call(), &ids).unwrap()["i-0"], "us-east-1a");

    let (ids, call) = ([start(&broker, &launch("f", "t2", "")).unwrap().id], call());
    broker.stop(&call, &ids).unwrap();
    assert_eq!((fake.cloud().instances[1].state, call.pauses.into_inner()), ("terminated", 3));
}

#[test]
fn an_unknown_or_protected_instance_does_not_spare_the_others() {
    let (fake, broker, ids) = with_instances(3);
    broker.stop(&call(), &["i-gone".into(), ids[2].clone()]).unwrap();
    fake.cloud().instances[0].protected = true;
    assert!(broker.stop(&call(), &ids[..2]).unwrap_err().to_string().contains("OperationNotPermitted"));
    assert_eq!(listed(&broker, "f", &[]), ["i-0"]);
}

#[test]
fn a_termination_that_is_not_authorized_succeeds_only_for_an_instance_that_is_gone() {
    let (fake, broker, mut ids) = with_instances(6);
    fake.cloud().allows_by_tag = true;
    fake.cloud().instances[0].request.retain(|name, _| !name.starts_with("TagSpecification"));
    ids.push("i-gone".into());
    broker.stop(&call(), &ids[2..]).unwrap();
    let terminations = fake.cloud().requests.iter().filter(|it| it["Action"] == "TerminateInstances").count();
    assert_eq!(terminations, 3, "all, those that exist, and the one that is gone");

    fake.cloud().disrupted = Some("us-east-1b");
    broker.stop(&call(), &ids[6..]).unwrap();
    assert!(broker.stop(&call(), &ids).unwrap_err().to_string().contains("UnauthorizedOperation"));
    let states = Vec::from_iter(fake.cloud().instances.iter().map(|it| it.state));
    assert_eq!(states, [&["running"][..], &["terminated"; 5]].concat());

    fake.cloud().outage = Some("DescribeInstances");
    assert!(broker.stop(&call(), &ids[6..]).is_err(), "a lookup that fails shows nothing");
}

#[test]
fn cancelling_interrupts_a_launch_and_leaves_it_unknown() {
    let (fake, broker, _) = with_instances(0);
    let (call, (arrived, arrival)) = (call(), std::sync::mpsc::channel());
    fake.next("RunInstances", Fault::Hang(arrived));
    std::thread::scope(|scope| {
        let launching = scope.spawn(|| broker.start(&call, &launch("f", "t1", ""), &|_| {}));
        arrival.recv().unwrap();
        call.cancel();
        assert_eq!(class(&launching.join().unwrap().unwrap_err()), "unknown");
    });
    assert_eq!(listed(&broker, "f", &[]), ["i-0"]);
}

#[test]
fn a_refused_connection_leaves_no_doubt_and_spends_no_retry() {
    // The near end of a connection holds a port on which nothing listens.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let held = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let broker = Fake::start().broker(json!({"endpoint": format!("http://{}", held.local_addr().unwrap())}));
    let error = start(&broker, &launch("f", "t1", "")).unwrap_err();
    assert!(matches!(&error, BrokerError::Throttled(why) if why.contains("cannot reach")), "{error:?}");
}
