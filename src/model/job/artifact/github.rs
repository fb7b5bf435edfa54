//! A repository on GitHub as the archive that GitHub makes of one commit.

use super::Artifact;
use super::source::{Source, decode};

impl Artifact {
    /// The artifact that has the same files, if this one names such a repository, or else this one.
    pub(super) fn as_download(&self) -> Result<Self, &'static str> {
        let source = Source::new(&self.source, &self.options);
        let is_git = matches!((source.getter, source.scheme), ("" | "git", "") | ("git", "https"));
        if !is_git || !source.host.eq_ignore_ascii_case("github.com") {
            return Ok(self.clone());
        }
        let mut names = source.path.split('/').filter(|name| !name.is_empty());
        let (Some(owner), Some(repository)) = (names.next(), names.next()) else {
            return Err("a source on GitHub has the form github.com/OWNER/REPOSITORY");
        };
        let mut options =
            Vec::from_iter(source.query.iter().map(|it| it.split_once('=').unwrap_or((it, ""))));
        // An archive has no history, of any depth.
        options.retain(|(name, value)| *name != "depth" && !value.is_empty());
        let reference = match options[..] {
            _ if source.credentials.is_some() || !source.own.is_empty() => None,
            [] => Some("HEAD".into()),
            [("ref", reference)] => Some(decode(reference)),
            _ => None,
        };
        let reference =
            reference.ok_or("only a public repository is fetched, with the options ref and depth")?;
        if reference.split('/').any(|part| matches!(part, "" | "." | "..")) {
            return Err("an artifact's ref must name a branch, a tag or a commit");
        }
        if self.mode == "file" {
            return Err("a repository gives a directory; fetch one file from its raw HTTPS URL");
        }
        let reference = reference.replace('%', "%25").replace('#', "%23").replace('?', "%3F");
        let repository = repository.strip_suffix(".git").unwrap_or(repository);
        let inside = String::from_iter(names.flat_map(|name| ["/", name]));
        Ok(Self {
            source: format!("https://github.com/{owner}/{repository}/archive/{reference}.tar.gz//*{inside}"),
            options: Default::default(),
            ..self.clone()
        })
    }
}
