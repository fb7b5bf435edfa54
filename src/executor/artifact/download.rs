//! The requests for an artifact, and its checksum.

use std::fs::File;
use std::io::{self, Seek, Write};

use sha2::digest::DynDigest;
use ureq::Body;
use ureq::http::{Response, Uri};

use super::FetchError::{self, Permanent, Transient};
use super::{Budget, Fetch};
use crate::http::Tls;
use crate::model::job::artifact::{Algorithm, escape_url};

const MAX_REDIRECTS: usize = 10;

impl Fetch<'_> {
    /// Fills `file` with a download that has the right checksum, and rewinds it.
    pub(super) fn download(&self, file: &mut File) -> Result<(), FetchError> {
        let mut body = self.follow_redirects()?.into_body();
        let limit_bytes = self.limits.download_bytes;
        let mut budget = Budget { cancel: self.cancel, what: "the download", limit_bytes, used_bytes: 0 };
        if body.content_length().is_some_and(|length| length > limit_bytes) {
            return Err(budget.exceeded());
        }
        let expected = self.plan.checksum.as_ref();
        let mut sink = Hashing { file, digest: expected.map(|it| Digest::new(it.algorithm)) };
        budget.copy(&mut body.as_reader(), &mut sink, |error| failure(error.into()))?;
        if let Some((expected, found)) = expected.zip(sink.digest.map(Digest::hex))
            && found != expected.hex
        {
            let name = expected.algorithm.name();
            return Err(Permanent(format!("its {name} checksum is {found}, not {}", expected.hex)));
        }
        Ok(file.rewind()?)
    }

    fn follow_redirects(&self) -> Result<Response<Body>, FetchError> {
        let mut uri: Uri = self.plan.url.parse().map_err(|_| Permanent("its URL is not valid".into()))?;
        let mut headers = self.plan.headers.as_slice();
        for _ in 0..=MAX_REDIRECTS {
            let response = self.request(&uri, headers)?;
            let status = response.status();
            let location =
                response.headers().get("location").map(|it| String::from_utf8_lossy(it.as_bytes()));
            let next = match (status.as_u16(), location) {
                (200 | 203, _) => return Ok(response),
                (301..=303 | 307 | 308, Some(location)) => redirect(&uri, &location)?,
                // A release is often submitted a moment before its files are published.
                (404 | 408 | 425 | 429 | 500.., _) => {
                    return Err(Transient(format!("the server answered {status}")));
                }
                _ => return Err(Permanent(format!("the server answered {status}"))),
            };
            if next.authority() != uri.authority() {
                headers = &[];
            }
            uri = next;
        }
        Err(Permanent(format!("it is redirected more than {MAX_REDIRECTS} times")))
    }

    fn request(&self, uri: &Uri, headers: &[(String, String)]) -> Result<Response<Body>, FetchError> {
        let tls = match uri.scheme_str() {
            Some("http") => Tls::none(),
            _ if self.plan.insecure => Tls::unverified(),
            _ => Tls::system().map_err(Transient)?,
        };
        let agent = tls.agent(self.limits.stall);
        self.cancel.interrupt(Some(agent.clone()))?;
        let request = headers
            .iter()
            .fold(agent.get(uri), |request, (name, value)| request.header(name, value.as_bytes()));
        request.config().timeout_global(Some(self.limits.request)).build().call().map_err(failure)
    }
}

/// Where `location` leads from `base`.
fn redirect(base: &Uri, location: &str) -> Result<Uri, FetchError> {
    let location = escape_url(location.trim().split('#').next().unwrap_or_default());
    let scheme = base.scheme_str().unwrap_or_default();
    let origin = format!("{scheme}://{}", base.authority().map_or("", |it| it.as_str()));
    let first = location.split(['/', '?']).next().unwrap_or_default();
    let target = match location.as_bytes() {
        _ if first.contains(':') => location,
        [b'/', b'/', ..] => format!("{scheme}:{location}"),
        [b'/', ..] => format!("{origin}{location}"),
        [] | [b'?', ..] => format!("{origin}{}{location}", base.path()),
        _ => {
            let (mut directory, mut rest) = (parent(base.path()), location.trim_start_matches("./"));
            while let Some(after) = rest.strip_prefix("../") {
                (directory, rest) = (parent(directory), after);
            }
            format!("{origin}{directory}/{rest}")
        }
    };
    let next: Uri = target.parse().map_err(|_| Permanent("it is redirected to an invalid URL".into()))?;
    match (scheme, next.scheme_str()) {
        (_, Some("https")) | ("http", Some("http")) => Ok(next),
        (_, Some("http")) => Err(Permanent("it is redirected from HTTPS to plain HTTP".into())),
        _ => Err(Permanent("it is redirected to neither HTTP nor HTTPS".into())),
    }
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

/// Some of ureq's errors quote the URL or a header, so only those that cannot are shown.
fn failure(error: ureq::Error) -> FetchError {
    use ureq::Error::{ConnectionFailed, HostNotFound, Http, Io, Rustls, Timeout};
    let refused = |error: &rustls::Error| Permanent(format!("TLS failed: {error}"));
    match error {
        Io(error) => match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(error) => refused(error),
            None => Transient(error.to_string()),
        },
        Rustls(error) => refused(&error),
        Timeout(_) => Transient("the server took too long".into()),
        HostNotFound | ConnectionFailed => Transient(error.to_string()),
        Http(_) => Permanent("its URL or a header is not valid".into()),
        _ => Transient("the exchange with the server was not valid HTTP".into()),
    }
}

struct Digest(Box<dyn DynDigest>);

impl Digest {
    fn new(algorithm: Algorithm) -> Self {
        Self(match algorithm {
            Algorithm::Md5 => Box::new(md5::Md5::default()),
            Algorithm::Sha1 => Box::new(sha1::Sha1::default()),
            Algorithm::Sha256 => Box::new(sha2::Sha256::default()),
            Algorithm::Sha512 => Box::new(sha2::Sha512::default()),
        })
    }

    fn hex(mut self) -> String {
        let mut bytes = vec![0; self.0.output_size()];
        self.0.finalize_into_reset(&mut bytes).expect("the buffer has the digest's size");
        hex::encode(bytes)
    }
}

struct Hashing<'a> {
    file: &'a mut File,
    digest: Option<Digest>,
}

impl Write for Hashing<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write(bytes)?;
        if let Some(digest) = &mut self.digest {
            digest.0.update(&bytes[..count]);
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_location_counts_from_the_request_and_never_steps_down() {
        let base: Uri = "https://a.test:8/x/y/z?q=1".parse().unwrap();
        for (location, expected) in [
            ("https://b.test/é f#part", "https://b.test/%C3%A9%20f"),
            ("//b.test/f", "https://b.test/f"),
            ("/f?to=http://c", "https://a.test:8/f?to=http://c"),
            ("?q=2", "https://a.test:8/x/y/z?q=2"),
            ("./f", "https://a.test:8/x/y/f"),
            ("../../../f", "https://a.test:8/f"),
            ("http://a.test:8/f", "it is redirected from HTTPS to plain HTTP"),
            ("ftp://a.test/f", "it is redirected to neither HTTP nor HTTPS"),
        ] {
            let found = redirect(&base, location).map_or_else(|error| error.to_string(), |it| it.to_string());
            assert_eq!(found, expected);
        }
    }
}
