//! The labels that a host puts on machines, deployments and allocations.

use std::collections::BTreeMap;

use super::{Error, Result};

const MOST_LABELS: usize = 64;
const LONGEST_BYTES: usize = 1024;

pub(crate) fn check(labels: &BTreeMap<String, String>) -> Result<()> {
    if labels.len() > MOST_LABELS
        || labels.iter().any(|(key, value)| key.len().max(value.len()) > LONGEST_BYTES)
    {
        let limit =
            format!("at most {MOST_LABELS} labels, with keys and values of at most {LONGEST_BYTES} bytes");
        return Err(Error::Limit(format!("a record may have {limit}")));
    }
    if labels.iter().any(|(key, value)| key.is_empty() || key.contains('\0') || value.contains('\0')) {
        return Err(Error::Invalid("a label needs a key, and may not contain NUL".into()));
    }
    Ok(())
}
