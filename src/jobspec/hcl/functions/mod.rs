//! The functions that a job file can call. All are pure, apart from what the [`Host`] supplies.

mod collections;
mod digests;
mod encoding;
mod format;
mod numbers;
mod text;
mod yaml;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use regex::Regex;

use super::budget::Budget;
use super::value::Value;
use crate::jobspec::FileSource;
use crate::jobspec::source::unknown;

type Answer<T = Value> = Result<T, String>;

/// A function's name, its least and greatest number of arguments, and its body.
type Function = (&'static str, usize, usize, fn(&Call) -> Answer);

/// As the greatest number of arguments: any.
const MANY: usize = usize::MAX;

/// The functions that cost the same however large their collection is.
const LOOKUPS: [&str; 3] = ["element", "length", "lookup"];

/// Nomad's functions that are left out, so that their names are not taken for slips.
const UNSUPPORTED: &str = "abspath bcrypt cidrhost cidrnetmask cidrsubnet cidrsubnets csvdecode fileset \
    formatdate pathexpand rsadecrypt timeadd uuidv5 yamldecode";

/// What functions get from outside the file, and keep between calls.
#[derive(Default)]
pub(super) struct Host<'a> {
    pub(super) files: Option<&'a FileSource>,
    pub(super) seed: Option<u128>,
    /// How many random ids have been made.
    pub(super) ids: Cell<u64>,
    /// The regular expressions that have been compiled.
    pub(super) patterns: RefCell<BTreeMap<Rc<str>, Rc<Regex>>>,
}

/// The arguments of a call, which are as many as the function's table allows.
pub(super) struct Call<'a> {
    pub(super) arguments: &'a [Value],
    pub(super) budget: &'a Budget,
    pub(super) host: &'a Host<'a>,
}

impl std::ops::Deref for Call<'_> {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        self.arguments
    }
}

impl Call<'_> {
    fn texts<const N: usize>(&self) -> Answer<[Rc<str>; N]> {
        let texts: Vec<_> = self.iter().take(N).map(Value::text).collect::<Answer<_>>()?;
        texts.try_into().map_err(|_| "too few arguments".into())
    }

    /// The argument `index` as a number that is not negative.
    fn count(&self, index: usize) -> Answer<usize> {
        usize::try_from(self[index].integer()?)
            .map_err(|_| format!("argument {} can't be negative", index + 1))
    }

    /// Pays for `count` things of `bytes` each, before they are made.
    fn reserve(&self, count: usize, bytes: usize) -> Answer<()> {
        self.budget.spend(count.saturating_mul(bytes))
    }
}

pub(super) fn call(name: &str, call: &Call) -> Answer {
    let tables = [
        text::FUNCTIONS,
        format::FUNCTIONS,
        numbers::FUNCTIONS,
        collections::FUNCTIONS,
        encoding::FUNCTIONS,
        digests::FUNCTIONS,
        yaml::FUNCTIONS,
    ];
    let all = || tables.iter().flat_map(|table| table.iter());
    let Some(&(_, least, most, body)) = all().find(|function| function.0 == name) else {
        call.reserve(all().count(), 64)?;
        if UNSUPPORTED.split(' ').any(|unsupported| unsupported == name) {
            return Err(format!("the function {name} is not supported; pass its result in as a variable"));
        }
        return Err(unknown(
            "function",
            name,
            all().map(|function| function.0).chain(["can", "convert", "try"]),
        ));
    };
    if !(least..=most).contains(&call.len()) {
        let wanted = match most {
            MANY => format!("at least {least}"),
            _ if most == least => least.to_string(),
            _ => format!("{least} to {most}"),
        };
        return Err(format!("{name} takes {wanted} argument(s), not {}", call.len()));
    }
    let is_lookup = LOOKUPS.contains(&name) && !matches!(call[0], Value::Text(_));
    if !is_lookup {
        for argument in call.iter() {
            call.budget.spend(argument.bytes())?;
        }
    }
    let value = body(call).map_err(|cause| format!("{name}: {cause}"))?;
    call.budget.spend(if is_lookup { 0 } else { value.bytes() })?;
    Ok(value)
}
