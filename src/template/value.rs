//! The values that a template handles.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::limits::{Fallible, ITEM_BYTES, check_depth, check_text, check_value};

/// It has no `Debug`, since it may hold secrets.
#[derive(Clone, PartialEq)]
pub(super) enum Value {
    /// It follows from a lookup that has no answer yet, or from something that does not exist yet.
    Unknown,
    Nil,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Rc<str>),
    /// An item of a variable: its key and its text. It is that text to all but `.Key` and `.Value`.
    Item(Rc<str>, Rc<str>),
    List(Rc<List>),
    Map(Rc<Map>),
    /// What `scratch` gives.
    Scratch,
}

/// What it would take to walk through a list or map, in which one value may be shared many times.
#[derive(Clone, Copy, Default, PartialEq)]
struct Extent {
    bytes: usize,
    depth: usize,
}

impl Extent {
    fn add(&mut self, key: &str, value: &Value) -> Fallible<()> {
        self.bytes += key.len() + ITEM_BYTES + value.bytes();
        self.depth = self.depth.max(value.extent().depth + 1);
        check_value(self.bytes).and(check_depth(self.depth))
    }
}

#[derive(PartialEq)]
pub(super) struct List {
    pub items: Vec<Value>,
    extent: Extent,
}

#[derive(Clone, PartialEq)]
pub(super) struct Map {
    pub kind: Kind,
    pub entries: BTreeMap<Rc<str>, Value>,
    extent: Extent,
}

/// Which of Go's types a [`Map`] stands for, which decides what a missing key gives.
#[derive(Clone, PartialEq)]
pub(super) enum Kind {
    /// `map[string]any`.
    Any,
    /// `map[string]string`.
    Texts,
    /// A variable's items, and its metadata.
    Items(Value),
    /// A struct, and the text that it prints as, if it has one.
    Record(Option<Rc<str>>),
}

impl Map {
    pub fn new(kind: Kind) -> Self {
        Self { kind, entries: BTreeMap::new(), extent: Extent { bytes: 0, depth: 1 } }
    }

    pub fn insert(&mut self, key: Rc<str>, value: Value) -> Fallible<()> {
        if let Some(old) = self.entries.get(&key) {
            self.extent.bytes -= key.len() + ITEM_BYTES + old.bytes();
        }
        self.extent.add(&key, &value)?;
        self.entries.insert(key, value);
        Ok(())
    }

    pub fn is_record(&self) -> bool {
        matches!(self.kind, Kind::Record(_))
    }

    /// The value of `key`, or else the zero of the map's type.
    pub fn get_or_zero(&self, key: &str) -> Value {
        self.entries.get(key).cloned().unwrap_or_else(|| match self.kind {
            Kind::Any | Kind::Record(_) => Value::Nil,
            Kind::Texts => "".into(),
            Kind::Items(_) => Value::Item("".into(), "".into()),
        })
    }
}

impl Value {
    pub fn list<T: Into<Value>>(items: impl IntoIterator<Item = T>) -> Fallible<Self> {
        Self::try_list(items.into_iter().map(|item| Ok(item.into())))
    }

    /// It stops taking items at the limit.
    pub fn try_list(items: impl IntoIterator<Item = Fallible<Value>>) -> Fallible<Self> {
        let mut list = List { items: Vec::new(), extent: Extent { bytes: 0, depth: 1 } };
        for item in items {
            let item = item?;
            list.extent.add("", &item)?;
            list.items.push(item);
        }
        Ok(Self::List(Rc::new(list)))
    }

    pub fn map<K: Into<Rc<str>>>(
        kind: Kind,
        entries: impl IntoIterator<Item = (K, Value)>,
    ) -> Fallible<Self> {
        let mut map = Map::new(kind);
        entries.into_iter().try_for_each(|(key, value)| map.insert(key.into(), value))?;
        Ok(Self::Map(Rc::new(map)))
    }

    pub fn record<'a>(fields: impl IntoIterator<Item = (&'a str, Value)>) -> Fallible<Self> {
        Self::map(Kind::Record(None), fields)
    }

    pub fn texts(entries: &BTreeMap<String, String>) -> Fallible<Self> {
        Self::map(Kind::Texts, entries.iter().map(|(key, text)| (key.as_str(), text.into())))
    }

    fn extent(&self) -> Extent {
        match self {
            Self::Text(text) | Self::Item(_, text) => Extent { bytes: text.len(), depth: 0 },
            Self::List(list) => list.extent,
            Self::Map(map) => map.extent,
            _ => Extent::default(),
        }
    }

    pub fn bytes(&self) -> usize {
        self.extent().bytes
    }

    /// What it took to make a function's result: nothing if it was there before.
    pub fn new_bytes(&self) -> Fallible<usize> {
        let holders = match self {
            Self::Text(text) => check_text(text.len()).map(|()| Rc::strong_count(text))?,
            Self::List(list) => Rc::strong_count(list),
            Self::Map(map) => Rc::strong_count(map),
            _ => 0,
        };
        Ok(if holders == 1 { self.bytes() } else { 0 })
    }

    /// The text of an item, and anything else as it is.
    pub fn plain(self) -> Self {
        match self {
            Self::Item(_, text) => Self::Text(text),
            other => other,
        }
    }

    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) | Self::Item(_, text) => Some(text),
            _ => None,
        }
    }

    pub fn is_true(&self) -> bool {
        match self {
            Self::Unknown | Self::Nil => false,
            Self::Bool(it) => *it,
            Self::Int(it) => *it != 0,
            Self::Float(it) => *it != 0.0,
            Self::Text(text) | Self::Item(_, text) => !text.is_empty(),
            Self::List(list) => !list.items.is_empty(),
            Self::Map(map) => !map.entries.is_empty(),
            Self::Scratch => true,
        }
    }

    /// What it is, for an error.
    pub fn described(&self) -> &'static str {
        match self {
            Self::Unknown | Self::Nil => "nil",
            Self::Bool(_) => "a boolean",
            Self::Int(_) => "an integer",
            Self::Float(_) => "a float",
            Self::Text(_) | Self::Item(..) => "text",
            Self::List(_) => "a list",
            Self::Map(map) if map.is_record() => "a record",
            Self::Map(_) => "a map",
            Self::Scratch => "the scratch pad",
        }
    }
}

macro_rules! from {
    ($($source:ty => |$it:ident| $value:expr,)*) => {$(
        impl From<$source> for Value {
            fn from($it: $source) -> Self {
                $value
            }
        }
    )*};
}

from! {
    bool => |it| Self::Bool(it),
    i64 => |it| Self::Int(it),
    usize => |it| Self::Int(it as i64),
    f64 => |it| Self::Float(it),
    &str => |it| Self::Text(it.into()),
    String => |it| Self::Text(it.into()),
    &String => |it| Self::Text(it.as_str().into()),
    &Rc<str> => |it| Self::Text(it.clone()),
    &Value => |it| it.clone(),
}
