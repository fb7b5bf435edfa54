//! Nomad's HTTP API, for a C host's own server.
#![cfg_attr(not(feature = "nomad-api"), allow(dead_code, reason = "the exports only refuse"))]

use std::ffi::c_void;

use parking_lot::Mutex;

use super::engine::fleetcore_engine;
use super::error::{fleetcore_error, fleetcore_status, guard, guard_free, guard_output};
use super::pointer::{
    Arena, Bool, Context, Out, Owned, Ptr, Text, backing, free_from_c, required, versioned,
};
use super::request::fleetcore_cancel;
use super::views::fleetcore_pair;
use crate::model::Result;

/// Answers the requests of Nomad's clients for one engine. It may outlive that, and then answers 503.
pub struct fleetcore_nomad_api(served::Api);

/// Who may do what through Nomad's API: either the two tokens, or `allows`. With neither, every request is 403.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_authorizer {
    size: usize,
    context: Context,
    /// Runs once: when fleetcore_nomad_api_new fails, or when the API and its last response are freed.
    destroy: Option<extern "C" fn(context: Context)>,
    /// Says whether `token` may do `action`, such as `read-job`, to `subject`. It runs on the thread of the request,
    /// once for each item of a list.
    allows: Option<
        extern "C" fn(
            context: Context,
            token: Text,
            action: Text,
            subject_namespace: Text,
            subject: Text,
        ) -> Bool,
    >,
    /// It may change nothing, and sees neither logs nor variables' values.
    read_token: Text,
    /// It may do everything.
    write_token: Text,
}
versioned!(fleetcore_authorizer: write_token);

/// An HTTP request, whole.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_http_request {
    size: usize,
    method: Text,
    /// The path and query as they were sent, still escaped: `/v1/jobs?prefix=web`.
    target: Text,
    /// Only the token is read.
    headers: Ptr<fleetcore_pair>,
    header_count: usize,
    /// Stop reading after 8 MiB and one more byte: the answer is then 413.
    body: Ptr<u8>,
    body_length: usize,
}
versioned!(fleetcore_http_request: body_length);

/// An HTTP response.
#[repr(C)]
pub struct fleetcore_http_response {
    size: usize,
    /// The library's own.
    internal: Ptr<c_void>,
    status: u32,
    headers: Ptr<fleetcore_pair>,
    header_count: usize,
    /// The body, or its beginning if it `streams`.
    body: Ptr<u8>,
    body_length: usize,
    /// Whether fleetcore_http_response_next gives more of the body, as for logs and events.
    streams: bool,
}

/// The rest of a body, and the part of it that C has.
pub(super) struct Rest {
    parts: Box<dyn Iterator<Item = Result<Vec<u8>>> + Send>,
    last: Option<Vec<u8>>,
}

impl Owned for fleetcore_http_response {
    type Backing = (Vec<u8>, Arena, Mutex<Rest>);

    fn internal(&self) -> &Ptr<c_void> {
        &self.internal
    }
}

/// A table whose context is ours to destroy.
struct HostAuthorizer(fleetcore_authorizer);

impl Drop for HostAuthorizer {
    fn drop(&mut self) {
        if let Some(destroy) = self.0.destroy {
            destroy(self.0.context);
        }
    }
}

/// Makes Nomad's API for an engine. `authorizer` is copied; with NULL every request is 403. Without the feature
/// `nomad-api` this is FLEETCORE_STATUS_DISABLED.
/// [Never blocks. Any thread. Free `*api`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_nomad_api_new(
    engine: Option<&fleetcore_engine>,
    authorizer: Ptr<fleetcore_authorizer>,
    api: Out<Box<fleetcore_nomad_api>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard(error, || {
        let host = authorizer.copy_leniently().map(HostAuthorizer);
        authorizer.copy()?;
        let (api, engine) = (required(api, "api")?, required(engine, "engine")?.engine()?);
        api.write(Box::new(fleetcore_nomad_api(served::open(&engine, host)?)));
        Ok(())
    })
}

/// Answers one request. Whatever is wrong with that is a response too. Fire `gone`, which may be NULL, when the client
/// has left: that ends the call, and the response's stream.
/// [Blocks, for up to five minutes. Any thread but a callback's or one that serves a queue. Free `*response`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_nomad_api_handle(
    api: Option<&fleetcore_nomad_api>,
    request: Ptr<fleetcore_http_request>,
    gone: Option<&fleetcore_cancel>,
    response: Out<Box<fleetcore_http_response>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((response, "response"), error, || {
        let gone = gone.map(|it| it.0.clone()).unwrap_or_default();
        Ok(served::handle(&required(api, "api")?.0, required(request.copy()?, "request")?, &gone)?)
    })
}

/// Gives the next part of a body that streams, which may be empty; send it at once. `*part` is NULL at the end. After
/// a failure, break the connection, so that the client does not take the body for whole.
/// [Blocks for up to half a minute. One thread at a time. `*part` lives until the next call, or the free.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_http_response_next(
    response: Option<&fleetcore_http_response>,
    part: Out<Ptr<u8>>,
    length: Out<usize>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard(error, || {
        let (part, length) = (required(part, "part")?, required(length, "length")?);
        let rest = &mut *required(response.and_then(backing), "response")?.2.lock();
        rest.last = rest.parts.next().transpose()?;
        part.write(rest.last.as_deref().map_or_else(Ptr::default, bytes));
        length.write(rest.last.as_ref().map_or(0, Vec::len));
        Ok(())
    })
}

/// Never null, and an address even if there are none.
fn bytes(bytes: &[u8]) -> Ptr<u8> {
    Ptr::of(if bytes.is_empty() { b"\0" } else { bytes })
}

/// Frees a response, and ends its stream.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_http_response_free(response: *mut fleetcore_http_response) {
    guard_free(|| free_from_c(response.into()));
}

/// Frees the API. Its responses may outlive it.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_nomad_api_free(api: Option<Box<fleetcore_nomad_api>>) {
    guard_free(|| drop(api));
}

#[cfg(feature = "nomad-api")]
mod served {
    use super::{
        Arena, HostAuthorizer, Rest, Result, Text, bytes, fleetcore_http_request, fleetcore_http_response,
    };
    use crate::ffi::pointer::{OwnedText, into_c, required};
    pub(super) use crate::nomad_api::NomadApi as Api;
    use crate::nomad_api::{Access, Authorizer, MAX_BODY_BYTES, Request, Tokens};
    use crate::{Cancel, Engine, Error};

    impl Authorizer for HostAuthorizer {
        fn allows(&self, access: &Access<'_>) -> bool {
            let texts =
                [access.token, access.action.as_str(), access.namespace, access.subject].map(OwnedText::new);
            let [token, action, namespace, subject] = texts.each_ref().map(OwnedText::text);
            self.0
                .allows
                .is_some_and(|allows| allows(self.0.context, token, action, namespace, subject).get())
        }
    }

    pub(super) fn open(engine: &Engine, host: Option<HostAuthorizer>) -> Result<Api> {
        let Some(host) = host else { return Ok(Api::new(engine, Tokens::default())) };
        let (read, write) =
            (host.0.read_token.string("read_token")?, host.0.write_token.string("write_token")?);
        match host.0.allows {
            None => Ok(Api::new(engine, Tokens::new(&read, &write))),
            Some(_) if read.is_empty() && write.is_empty() => Ok(Api::new(engine, host)),
            Some(_) => Err(Error::Invalid("an authorizer has either tokens or allows, not both".into())),
        }
    }

    pub(super) fn handle(
        api: &Api,
        sent: fleetcore_http_request,
        gone: &Cancel,
    ) -> Result<Box<fleetcore_http_response>> {
        // These come from the client, so that bad bytes are no fault of the host's.
        let text = |text: &Text, name| {
            Ok::<_, Error>(String::from_utf8_lossy(required(text.raw(), name)?).into_owned())
        };
        let body = sent.body.bytes(sent.body_length.min(MAX_BODY_BYTES + 1), "body")?;
        let mut request =
            Request::new(text(&sent.method, "method")?, text(&sent.target, "target")?).body(body);
        for header in sent.headers.items(sent.header_count, "headers")? {
            request = request
                .header(text(&header.key, "a header's name")?, text(&header.value, "a header's value")?);
        }
        let (response, arena) = (api.handle(&request, gone), Arena::default());
        let view = fleetcore_http_response {
            size: size_of::<fleetcore_http_response>(),
            internal: Default::default(),
            status: response.status.into(),
            headers: arena.pairs(response.headers.iter().map(|(name, value)| (name, value))),
            header_count: response.headers.len(),
            body: bytes(&response.body),
            body_length: response.body.len(),
            streams: response.stream.is_some(),
        };
        let rest = Rest { parts: Box::new(response.stream.into_iter().flatten()), last: None };
        Ok(into_c((response.body, arena, rest.into()), |internal| fleetcore_http_response {
            internal,
            ..view
        }))
    }
}

#[cfg(not(feature = "nomad-api"))]
mod served {
    use super::{HostAuthorizer, Result, fleetcore_http_request, fleetcore_http_response};
    use crate::{Cancel, Engine, Error};

    pub(super) enum Api {}

    pub(super) fn open(_: &Engine, _: Option<HostAuthorizer>) -> Result<Api> {
        Err(Error::Disabled("fleetcore was built without the `nomad-api` feature".into()))
    }

    pub(super) fn handle(
        api: &Api,
        _: fleetcore_http_request,
        _: &Cancel,
    ) -> Result<Box<fleetcore_http_response>> {
        match *api {}
    }
}
