use serde_json::json;

use super::fake::Fake;
use super::*;

#[test]
fn wrong_settings_are_refused_with_their_name() {
    let fake = Fake::start();
    let keys = |secret| json!({"keys": {"access_key_id": "ID", "secret_access_key": secret}});
    for (changes, expected) in [
        (json!({"subnet": []}), "unknown field `subnet`"),
        (json!({"credentials": {"file": {"name": "x"}}}), "unknown field `name`"),
        (json!({"region": "US East"}), "region \"US East\" is not a name"),
        (json!({"images": {"x86_64": "ami-1"}}), "images has the architecture \"x86_64\""),
        (json!({"security_groups": ["web"]}), "security_groups has \"web\", which is not an id"),
        (json!({"subnets": vec!["subnet-1"; 200]}), "subnets may have at most 199 entries"),
        (json!({"prices": {"m5.large": -1}}), "the price of \"m5.large\""),
        (json!({"user_data": "{{fleetcore.pasword}}"}), "placeholder 1 of user_data"),
        (json!({"metadata_hop_limit": 65}), "metadata_hop_limit is 65"),
        (json!({"endpoint": "nonsense"}), "endpoint is not a URL"),
        (json!({"ca_file": "missing.pem"}), "missing.pem: No such file"),
        (json!({"credentials": "callback"}), "no callback was given"),
        (json!({"credentials": keys("")}), "the secret access key is empty"),
        (json!({"credentials": keys("pasted\n")}), "the secret access key has a space"),
    ] {
        let refusal = match fake.settings(changes) {
            Ok(settings) => Ec2Broker::new(settings).unwrap_err().to_string(),
            Err(error) => error.to_string(),
        };
        assert!(refusal.contains(expected), "{refusal}");
    }
    assert!(fake.cloud().requests.is_empty());
}

#[test]
fn a_named_type_conflicts_with_sizes_and_takes_no_default_power() {
    let rules = Fake::start().broker(json!({})).constraint_rules();
    let merged = |text: &str| rules.merge(&text.parse().unwrap(), &rules.defaults).map(|it| it.to_string());
    assert_eq!(merged("mem=1G").unwrap(), "cpu-power=100 mem=1024M");
    assert_eq!(merged("instance-type=t3.nano").unwrap(), "instance-type=t3.nano");
    let error = merged("instance-type=t3.nano mem=1G").unwrap_err().to_string();
    assert_eq!(error, "ambiguous constraints: \"instance-type\" overlaps with \"mem\"");
}
