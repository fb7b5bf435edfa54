//! How a task that runs keeps the secrets that it started with.
//!
//! Secrets are stored nowhere, so after a restart of whoever renders, the vault is asked again and may answer otherwise.
//! A text that differs for that reason alone is no change.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::RenderedFile;
use super::template_changes::digest;

/// One task's. Templates go by their place in its list, and only those that read secrets are here.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct KeptSecrets {
    /// The latest inputs that are known to give the task's file.
    inputs: BTreeMap<usize, String>,
    /// The digest of the text that those give with the vault's present answers.
    #[serde(skip)]
    equivalents: BTreeMap<usize, String>,
}

impl KeptSecrets {
    /// The task has this file from now on.
    pub(crate) fn note_written(&mut self, file: &RenderedFile) {
        self.forget(file.template);
        if !file.inputs.is_empty() {
            self.inputs.insert(file.template, file.inputs.clone());
            self.equivalents.insert(file.template, digest(&file.text));
        }
    }

    /// The template's next text counts as it is.
    pub(crate) fn forget(&mut self, template: usize) {
        self.inputs.remove(&template);
        self.equivalents.remove(&template);
    }

    /// The templates that have not changed, whatever secrets their new texts have. `present` has the digests of the
    /// task's files. It also says whether there is something new to store.
    ///
    /// If one has changed and may bring other secrets, none is spared, so that a certificate stays with its key.
    pub(crate) fn unchanged<'a>(
        &mut self,
        files: impl Iterator<Item = &'a RenderedFile>,
        present: &BTreeMap<usize, String>,
    ) -> (BTreeSet<usize>, bool) {
        let (mut unchanged, mut brings_secrets, mut is_new) = (BTreeSet::new(), false, false);
        for file in files.filter(|file| !file.inputs.is_empty()) {
            let (at, rendered) = (file.template, digest(&file.text));
            let (present, equivalent) = (present.get(&at), self.equivalents.get(&at));
            let has_same_inputs = self.inputs.get(&at) == Some(&file.inputs);
            if has_same_inputs || [present, equivalent].contains(&Some(&rendered)) {
                self.inputs.insert(at, file.inputs.clone());
                self.equivalents.insert(at, rendered);
                unchanged.insert(at);
                is_new |= !has_same_inputs;
            } else {
                brings_secrets |= equivalent != present;
            }
        }
        (if brings_secrets { BTreeSet::new() } else { unchanged }, is_new)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(all: [(&str, &str); 2]) -> Vec<RenderedFile> {
        let file = |(template, (inputs, text)): (usize, (&str, &str))| RenderedFile {
            template,
            inputs: inputs.into(),
            text: text.into(),
            ..RenderedFile::default()
        };
        all.into_iter().enumerate().map(file).collect()
    }

    /// Which are unchanged in each rendering after a restart.
    fn after_restart<const N: usize>(renderings: [[(&str, &str); 2]; N]) -> [Vec<usize>; N] {
        let (mut kept, written) =
            (KeptSecrets::default(), files([("-", "key 1"), ("a", "certificate 1 for a")]));
        written.iter().for_each(|file| kept.note_written(file));
        let present = written.iter().map(|file| (file.template, digest(&file.text))).collect();
        let mut kept: KeptSecrets = serde_json::from_value(serde_json::to_value(kept).unwrap()).unwrap();
        renderings.map(|it| kept.unchanged(files(it).iter(), &present).0.into_iter().collect())
    }

    #[test]
    fn another_secret_is_no_change_until_one_of_its_texts_changes_for_another_reason() {
        let unchanged = after_restart([
            [("-", "key 2"), ("a", "certificate 2 for a")],
            [("-", "key 2"), ("a, and what it does not show", "certificate 2 for a")],
            [("-", "key 2"), ("b", "certificate 2 for b")],
            [("-", "key 2"), ("a", "certificate 2 for a")],
        ]);
        assert_eq!(unchanged, [vec![0, 1], vec![0, 1], vec![], vec![0, 1]]);
    }

    #[test]
    fn a_text_whose_secret_is_the_same_changes_alone() {
        let unchanged = after_restart([
            [("-", "key 2"), ("a", "certificate 1 for a")],
            [("-", "key 2"), ("b", "certificate 1 for b")],
        ]);
        assert_eq!(unchanged, [vec![0, 1], vec![0]]);
    }
}
