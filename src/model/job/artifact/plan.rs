//! What to request for an artifact, and what to do with the answer. No message quotes a source, a header's
//! value or a parameter, which may hold credentials.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode_str;

use super::Artifact;
use super::source::{Source, decode, escape_url};
use crate::model::job::Task;
use crate::model::task_path::{clean, directories};
use crate::model::{Assignment, Problem};

/// An artifact, ready to be fetched. It has no `Debug`, since it holds credentials.
#[derive(Clone)]
pub(crate) struct Plan {
    /// Percent-encoded, with the query and without credentials.
    pub(crate) url: String,
    /// The URL for messages, without its query.
    pub(crate) shown: String,
    /// With `Authorization`, if the source has credentials.
    pub(crate) headers: Vec<(String, String)>,
    /// Of the download, before it is unpacked.
    pub(crate) checksum: Option<Checksum>,
    pub(crate) archive: Option<Archive>,
    pub(crate) placement: Placement,
    pub(crate) insecure: bool,
    pub(crate) chown: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Checksum {
    pub(crate) algorithm: Algorithm,
    /// In lower case.
    pub(crate) hex: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Algorithm {
    Md5,
    Sha1,
    Sha256,
    Sha512,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Archive {
    Tar(Option<Compression>),
    Zip,
    /// A single file.
    Compressed(Compression),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Compression {
    Gzip,
    Bzip2,
    Xz,
}

/// Where an artifact goes. Paths are as [`Assignment::task_path`] gives them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Placement {
    /// The download, the decompressed file or an archive's only file becomes this one.
    File(String),
    /// What an archive has under `subdirectory`, whose names may hold `*`, goes into `directory`.
    Tree { directory: String, subdirectory: Vec<String> },
}

/// By extension, the longer of two that overlap first. `None` cannot be unpacked.
const ARCHIVES: [(&str, Option<Archive>); 14] = [
    ("tar.gz", Some(Archive::Tar(Some(Compression::Gzip)))),
    ("tgz", Some(Archive::Tar(Some(Compression::Gzip)))),
    ("tar.bz2", Some(Archive::Tar(Some(Compression::Bzip2)))),
    ("tbz2", Some(Archive::Tar(Some(Compression::Bzip2)))),
    ("tar.xz", Some(Archive::Tar(Some(Compression::Xz)))),
    ("txz", Some(Archive::Tar(Some(Compression::Xz)))),
    ("tar", Some(Archive::Tar(None))),
    ("zip", Some(Archive::Zip)),
    ("gz", Some(Archive::Compressed(Compression::Gzip))),
    ("bz2", Some(Archive::Compressed(Compression::Bzip2))),
    ("xz", Some(Archive::Compressed(Compression::Xz))),
    ("tar.zst", None),
    ("tzst", None),
    ("zst", None),
];

/// What is wrong, and in which field of the block.
struct Fault {
    field: &'static str,
    message: String,
}

fn fault<T>(field: &'static str, message: impl Into<String>) -> Result<T, Fault> {
    Err(Fault { field, message: message.into() })
}

impl Algorithm {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Md5 => "md5",
            Self::Sha1 => "sha1",
            Self::Sha256 => "sha256",
            Self::Sha512 => "sha512",
        }
    }
}

/// Which of the task's artifacts cannot be fetched, with paths from the task. What depends on a `${...}` is known
/// only on a machine, where [`Artifact::plan`] judges it.
pub(crate) fn problems(task: &Task) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (index, mut artifact) in task.artifacts().into_iter().enumerate() {
        for (name, path) in directories() {
            artifact.destination = artifact.destination.replace(&format!("${{{name}}}"), &path);
        }
        if let Err(Fault { field, message }) = artifact.download().and_then(|it| it.check()) {
            problems.push(Problem::new(format!("Artifacts[{index}].{field}"), message));
        }
    }
    problems
}

fn is_literal(text: &str) -> bool {
    !text.contains("${")
}

impl Artifact {
    /// Interpolates it for `task`, and says what to fetch.
    pub(crate) fn plan(&self, assignment: &Assignment, task: &Task) -> Result<Plan, String> {
        let environment = assignment.environment_over(task, directories());
        let mut known = self.clone();
        let texts = [&mut known.source, &mut known.destination, &mut known.mode].into_iter();
        for text in texts.chain(known.options.values_mut()).chain(known.headers.values_mut()) {
            *text = assignment.interpolate(text, &environment);
        }
        if !is_literal(&known.source) {
            return Err("an artifact's source refers to a variable that the task does not have".into());
        }
        known.download().and_then(|it| it.literal_plan()).map_err(|fault| fault.message)
    }

    fn download(&self) -> Result<Self, Fault> {
        self.as_download().or_else(|cause| fault("GetterSource", cause))
    }

    fn check(&self) -> Result<(), Fault> {
        let source = Source::new(&self.source, &self.options);
        let start = if source.scheme.is_empty() { source.host } else { source.scheme };
        if is_literal(start) || !is_http(source.getter) {
            scheme(&source)?;
        }
        if source.option("checksum").is_some_and(|text| is_literal(text) || text.starts_with("file:")) {
            checksum(&source)?;
        }
        if source.option("archive").is_none_or(is_literal) {
            archive(&source, source.path)?;
        }
        self.request_headers(&source)?;
        if is_literal(&self.mode) {
            self.check_mode()?;
        }
        if is_literal(&self.destination) {
            inside(&self.destination)?;
        }
        let texts = [&self.source, &self.destination, &self.mode].into_iter().chain(self.options.values());
        if texts.map(String::as_str).all(is_literal) { self.literal_plan().map(drop) } else { Ok(()) }
    }

    fn literal_plan(&self) -> Result<Plan, Fault> {
        let source = Source::new(&self.source, &self.options);
        let scheme = scheme(&source)?;
        check_host(source.host)?;
        self.check_mode()?;
        // Only after an archive's name does `//` begin a subdirectory.
        let is_unpacked = |path: &str| !path.is_empty() && matches!(archive(&source, path), Ok(Some(_)));
        let split = source.path.split_once("//").filter(|(path, _)| is_unpacked(path));
        let (path, subdirectory) = split.unwrap_or((source.path, ""));
        let archive = archive(&source, path)?;
        let shown = format!("{scheme}://{}{}", source.host, escape_url(path));
        let mark = if source.query.is_empty() { "" } else { "?" };
        let slash = if path.is_empty() { "/" } else { "" };
        Ok(Plan {
            url: format!("{shown}{slash}{mark}{}", source.query.join("&")),
            shown,
            headers: self.request_headers(&source)?,
            checksum: checksum(&source)?,
            archive,
            placement: self.placement(&source, path, &decode(subdirectory), archive)?,
            insecure: self.insecure,
            chown: self.chown,
        })
    }

    fn check_mode(&self) -> Result<(), Fault> {
        match self.mode.as_str() {
            "" | "any" | "file" | "dir" => Ok(()),
            other => fault("GetterMode", format!("an artifact's mode is any, file or dir; got {other:?}")),
        }
    }

    fn request_headers(&self, source: &Source<'_>) -> Result<Vec<(String, String)>, Fault> {
        let mut headers = Vec::new();
        for (name, value) in &self.headers {
            let is_token = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
            if name.is_empty() || !name.bytes().all(is_token) {
                return fault("GetterHeaders", "a header's name may have no space, colon or the like");
            }
            if value.trim().contains(|it: char| it.is_control() && it != '\t') {
                return fault("GetterHeaders", format!("the header {name} has a control character"));
            }
            headers.push((name.clone(), value.trim().into()));
        }
        if let Some(credentials) = source.credentials
            && !headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization"))
        {
            let colon = (!credentials.contains(':')).then_some(b':');
            let plain: Vec<u8> = percent_decode_str(credentials).chain(colon).collect();
            headers.push(("Authorization".into(), format!("Basic {}", STANDARD.encode(plain))));
        }
        Ok(headers)
    }

    fn placement(
        &self,
        source: &Source<'_>,
        path: &str,
        subdirectory: &str,
        archive: Option<Archive>,
    ) -> Result<Placement, Fault> {
        let written = if self.destination.is_empty() { "local/" } else { &self.destination };
        let directory = inside(written)?;
        let has_entries = matches!(archive, Some(Archive::Tar(_) | Archive::Zip));
        if has_entries && self.mode != "file" {
            let names = subdirectory.split('/').filter(|name| !matches!(*name, "" | "."));
            let subdirectory: Vec<String> = names.map(Into::into).collect();
            if subdirectory.iter().any(|name| name == "..") {
                return fault("GetterSource", "the subdirectory after // leads outside the archive");
            }
            return Ok(Placement::Tree { directory, subdirectory });
        }
        if self.mode == "dir" {
            return fault("GetterMode", "over HTTP, mode \"dir\" needs a tar or zip archive");
        }
        if !subdirectory.is_empty() {
            return fault("GetterSource", "a single file has no subdirectory to name after //");
        }
        let is_directory =
            written.ends_with('/') || ["", "local", "secrets", "../alloc"].contains(&&*directory);
        if self.mode == "file" && !is_directory {
            return Ok(Placement::File(directory));
        }
        let last = decode(path.rsplit('/').next().unwrap_or_default());
        let stem = archive.and(extension(&last)).map_or(last.as_str(), |(stem, _)| stem);
        let name = source.option("filename").unwrap_or(stem);
        if matches!(name, "" | "." | "..") || name.contains(['/', '\0']) {
            let advice = "give the option filename, or mode \"file\" and a destination";
            return fault("GetterSource", format!("an artifact's source ends in no file name; {advice}"));
        }
        inside(&format!("{directory}/{name}")).map(Placement::File)
    }
}

fn inside(path: &str) -> Result<String, Fault> {
    let outside = || fault("RelativeDest", format!("{path:?} leads outside the task's directories"));
    clean(path).map_or_else(outside, Ok)
}

fn is_http(getter: &str) -> bool {
    matches!(getter, "" | "http" | "https")
}

fn scheme(source: &Source<'_>) -> Result<String, Fault> {
    let scheme = source.scheme.to_ascii_lowercase();
    let kind = if is_http(source.getter) { &scheme } else { source.getter };
    match kind {
        "http" | "https" => Ok(scheme),
        _ if !kind.is_empty() && kind.bytes().all(|byte| byte.is_ascii_alphanumeric()) => {
            fault("GetterSource", format!("artifacts are fetched over HTTP and HTTPS only, not {kind}"))
        }
        _ => fault("GetterSource", "an artifact's source must begin with http:// or https://"),
    }
}

fn check_host(authority: &str) -> Result<(), Fault> {
    let with_port = authority.rsplit_once(':').filter(|_| !authority.ends_with(']'));
    let (host, port) = with_port.unwrap_or((authority, "80"));
    let is_valid = match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(address) => address.parse::<std::net::IpAddr>().is_ok(),
        None => !host.is_empty() && host.bytes().all(|it| it.is_ascii_alphanumeric() || b"-._".contains(&it)),
    };
    if is_valid && port.parse::<u16>().is_ok() {
        return Ok(());
    }
    let advice = "percent-encode any /, ? or # in its credentials";
    fault("GetterSource", format!("an artifact's source has no valid host and port; {advice}"))
}

fn checksum(source: &Source<'_>) -> Result<Option<Checksum>, Fault> {
    use Algorithm::{Md5, Sha1, Sha256, Sha512};
    let Some(text) = source.option("checksum") else { return Ok(None) };
    let (name, hex) = text.trim().split_once(':').unwrap_or(("", text.trim()));
    let wrong = |message: &str| fault("GetterOptions", message);
    if name == "file" {
        return wrong("a checksum cannot be read from a file; give it as \"sha256:DIGITS\"");
    }
    let known =
        [(Md5, 32), (Sha1, 40), (Sha256, 64), (Sha512, 128)].into_iter().find(|(algorithm, digits)| {
            name.eq_ignore_ascii_case(algorithm.name()) || name.is_empty() && hex.len() == *digits
        });
    let Some((algorithm, digits)) = known else {
        return wrong("a checksum begins with md5:, sha1:, sha256: or sha512:");
    };
    if hex.len() != digits || !hex.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return wrong(&format!("a checksum by {} has {digits} hexadecimal digits", algorithm.name()));
    }
    Ok(Some(Checksum { algorithm, hex: hex.to_ascii_lowercase() }))
}

/// What precedes an archive's extension, and its kind.
fn extension(name: &str) -> Option<(&str, Option<Archive>)> {
    ARCHIVES.iter().find_map(|(ending, kind)| Some((name.strip_suffix(ending)?.strip_suffix('.')?, *kind)))
}

fn archive(source: &Source<'_>, path: &str) -> Result<Option<Archive>, Fault> {
    let (field, kind) = match source.option("archive").map(str::to_ascii_lowercase).as_deref() {
        Some("false" | "f" | "0") => return Ok(None),
        None | Some("true" | "t" | "1") => match extension(path) {
            Some((_, kind)) => ("GetterSource", kind),
            None => return Ok(None),
        },
        Some(name) => ("GetterOptions", ARCHIVES.iter().find(|row| row.0 == name).and_then(|row| row.1)),
    };
    if kind.is_none() {
        let known = "tar, tar.gz, tar.bz2, tar.xz, zip, gz, bz2 and xz";
        return fault(
            field,
            format!("only {known} are unpacked; with archive = false a file stays as it is"),
        );
    }
    Ok(kind)
}
