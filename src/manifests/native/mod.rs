//! Checks a fragment of a document against one of Kubernetes' own types.
//!
//! k8s-openapi's `Deserialize` serves as the schema: it says which fields a struct has and which
//! type each wants. The value that it builds is dropped, and the fragment itself becomes JSON.

mod rules;

use std::fmt;

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, Visitor};
use serde_json::Value;

use self::rules::check_struct;
use super::field::Field;
use super::names::Rule;
use super::yaml::Content;

impl Field<'_> {
    /// The fragment as JSON, with a problem for whatever `T` does not allow.
    pub(crate) fn native<T: DeserializeOwned>(self) -> Value {
        if self.is_present() && T::deserialize(self).is_err_and(|refusal| !refusal.is_reported) {
            self.complain("not valid for Kubernetes");
        }
        self.json()
    }
}

/// serde's own messages repeat the value, which may be secret, so this one keeps none.
#[derive(Debug, thiserror::Error)]
#[error("refused")]
pub(crate) struct Refusal {
    is_reported: bool,
}

const REPORTED: Refusal = Refusal { is_reported: true };

impl de::Error for Refusal {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self { is_reported: false }
    }
}

/// Puts a refusal down to `field`, unless something within it has been blamed.
fn report_at(field: Field<'_>, refusal: Refusal, expected: &str) -> Refusal {
    if !refusal.is_reported {
        let expected = if expected == "IntOrString" { "a whole number or text" } else { expected };
        field.complain(format!("expected {expected}"));
    }
    REPORTED
}

fn expectation(visitor: &dyn de::Expected) -> String {
    visitor.to_string()
}

macro_rules! integers {
    ($($method:ident $type:ty),*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
            visitor.visit_i64(self.integer(<$type>::MIN.into()..=<$type>::MAX.into()).unwrap_or_default())
        }
    )*};
}

/// A value of the wrong type is reported and stood in for, so that checking goes on past it.
impl<'de> Deserializer<'de> for Field<'de> {
    type Error = Refusal;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        let expected = expectation(&visitor);
        let result = match self.content() {
            Some(Content::Map(_)) => visitor.visit_map(Children::of_map(self)),
            Some(Content::List(_)) => visitor.visit_seq(Children::of_list(self)),
            _ => match self.json() {
                Value::String(text) => visitor.visit_string(text),
                Value::Bool(flag) => visitor.visit_bool(flag),
                Value::Number(number) => match number.as_i64() {
                    Some(whole) => visitor.visit_i64(whole),
                    None => visitor.visit_f64(number.as_f64().unwrap_or_default()),
                },
                _ => visitor.visit_unit(),
            },
        };
        result.map_err(|refusal| report_at(self, refusal, &expected))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Refusal> {
        check_struct(name, self.only(fields));
        visitor.visit_map(Children::of_map(self))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        visitor.visit_map(Children::of_map(self))
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        visitor.visit_seq(Children::of_list(self))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        if self.is_present() { visitor.visit_some(self) } else { visitor.visit_none() }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Refusal> {
        match name {
            "Quantity" => visitor.visit_str(self.checked(Rule::Quantity).unwrap_or_default()),
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        let expected = expectation(&visitor);
        let text = match expected.contains("base64") {
            // Kubernetes allows line breaks in base64, which k8s-openapi does not.
            true => self.checked(Rule::Base64).and(None),
            false => self.text(),
        };
        visitor.visit_str(text.unwrap_or_default()).map_err(|refusal| report_at(self, refusal, &expected))
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        visitor.visit_str(self.text().unwrap_or_default())
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        visitor.visit_bool(self.boolean().unwrap_or_default())
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        visitor.visit_unit()
    }

    integers!(deserialize_i32 i32, deserialize_i64 i64);

    serde::forward_to_deserialize_any! {
        i8 i16 i128 u8 u16 u32 u64 u128 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct
        enum identifier
    }
}

/// What is left of a list, or of a mapping's keys and values, the next one last.
struct Children<'a>(Vec<Field<'a>>);

impl<'a> Children<'a> {
    fn of_list(list: Field<'a>) -> Self {
        Self::reversed(list.items().collect())
    }

    fn of_map(map: Field<'a>) -> Self {
        Self::reversed(
            map.entries().filter(|(_, value)| value.is_present()).flat_map(<[_; 2]>::from).collect(),
        )
    }

    fn reversed(mut fields: Vec<Field<'a>>) -> Self {
        fields.reverse();
        Self(fields)
    }
}

impl<'de> de::SeqAccess<'de> for Children<'de> {
    type Error = Refusal;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Refusal> {
        let Some(item) = self.0.pop() else { return Ok(None) };
        Ok(Some(seed.deserialize(item)?))
    }
}

impl<'de> de::MapAccess<'de> for Children<'de> {
    type Error = Refusal;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Refusal> {
        let Some(key) = self.0.pop() else { return Ok(None) };
        Ok(Some(seed.deserialize(StrDeserializer::<Refusal>::new(key.key()))?))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Refusal> {
        let Some(value) = self.0.pop() else { return Err(Refusal { is_reported: false }) };
        seed.deserialize(value)
    }
}
