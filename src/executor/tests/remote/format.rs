//! The serialised form. `format-1.json` has every field, and may only gain some.

use super::*;
use crate::executor::wire::{self, Answer, Message};

fn pinned(name: &str) -> Value {
    as_json(include_bytes!("format-1.json"))[name].take()
}

fn rewritten<T: serde::Serialize + serde::de::DeserializeOwned>(value: &Value) -> Value {
    as_json(&wire::write(&wire::read::<T>("it", value.to_string().as_bytes()).unwrap()))
}

/// Adds a field to each object that is not a map.
fn add_unknown_fields(value: &mut Value) {
    const MAPS: [&str; 7] = ["attributes", "meta", "volumes", "host_networks", "items", "jobs", "secret"];
    match value {
        Value::Array(items) => items.iter_mut().for_each(add_unknown_fields),
        Value::Object(fields) => {
            fields
                .iter_mut()
                .filter(|(key, _)| !MAPS.contains(&key.as_str()))
                .for_each(|(_, it)| add_unknown_fields(it));
            // One with a single key names a variant.
            if fields.len() > 1 {
                fields.insert("from_a_later_release".into(), json!({"a": [1]}));
            }
        }
        _ => {}
    }
}

#[test]
fn the_pinned_message_and_answer_are_read_whole_and_written_back_also_with_unknown_fields() {
    let (mut message, mut answer) = (pinned("message"), pinned("answer"));
    // A job is in the form of Nomad's API, whose defaults are written out.
    let job: Job = serde_json::from_value(answer["orders"]["work"]["jobs"]["5f1c"].clone()).unwrap();
    let mut expected = [message.clone(), answer.clone()];
    expected[1]["orders"]["work"]["jobs"]["5f1c"] = json!(job);
    assert_eq!([rewritten::<Message>(&message), rewritten::<Answer>(&answer)], expected);
    add_unknown_fields(&mut message);
    add_unknown_fields(&mut answer);
    assert_eq!([rewritten::<Message>(&message), rewritten::<Answer>(&answer)], expected);
}

#[test]
fn what_is_no_message_or_answer_is_refused_and_not_quoted() {
    let (site, engine) = (Site(Root::new()), builder().open().unwrap());
    let executor = open_executor(&site, "m1");
    for (bytes, why) in [
        ("<html>hunter2", "is not JSON, or is cut short"),
        ("[]", "names no format"),
        (r#"{"format": 2}"#, "has format 2, and this library reads format 1"),
        (r#"{"format": 1, "number": "hunter2"}"#, "is malformed at \"number\""),
    ] {
        assert_eq!(executor.receive(bytes.as_bytes()), Err(Error::Invalid(format!("the answer {why}"))));
        assert_eq!(
            answer(&engine, "m1", bytes.as_bytes()),
            Err(Error::Invalid(format!("the message {why}")))
        );
    }
    assert!(matches!(answer(&engine, "m1", &vec![b' '; MAX_MESSAGE_BYTES + 1]), Err(Error::Limit(_))));
    assert!(engine.machines().get("m1").is_err());
}
