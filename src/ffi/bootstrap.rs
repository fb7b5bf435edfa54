//! Controller bootstrap, which needs no engine.

use super::error::{fleetcore_error, fleetcore_status, guard};
use super::pointer::{Context, Out, Text};
use super::request::{fleetcore_cancel, fleetcore_result};
use crate::Cancel;
use crate::model::Result;
use crate::os::NoSigpipe;

/// The body of each of these exports.
fn run(
    cancel: Option<&fleetcore_cancel>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
    call: impl FnOnce(&Cancel) -> Result<Box<fleetcore_result>>,
) -> fleetcore_status {
    guard(error, || {
        let _no_sigpipe = NoSigpipe::new();
        let answer = call(&cancel.map(|cancel| cancel.0.clone()).unwrap_or_default())?;
        match result {
            Some(result) => _ = result.write(answer),
            None => super::request::fleetcore_result_free(Box::into_raw(answer)),
        }
        Ok(())
    })
}

/// Creates a controller on Kubernetes, and waits until its pod runs. `kubernetes` is JSON like the
/// configuration's section of that name, and `request` the JSON that describes the controller.
/// `progress` is called on this thread with a word for the step, such as `namespace`, and a sentence.
/// It, `cancel` and `result` may be NULL. After a failure, a time-out or a cancellation, up to 30
/// seconds go to deleting what was created, but for the namespace.
///
/// The answer is the namespace and the addresses. Its JSON also has the generated `secrets`. Without
/// the `kubernetes` feature, this and the other bootstrap calls are FLEETCORE_STATUS_DISABLED.
/// [Blocks until it is done or `cancel` fires. Any thread. Free `*result`: `text`, `texts`, `count`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_bootstrap_deploy(
    kubernetes: Text,
    request: Text,
    progress: Option<extern "C" fn(context: Context, step: Text, message: Text)>,
    context: Context,
    cancel: Option<&fleetcore_cancel>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    let progress = |step, message| {
        if let Some(progress) = progress {
            progress(context, step, message);
        }
    };
    run(cancel, result, error, |cancel| provider::deploy(kubernetes, request, progress, cancel))
}

/// Looks for the controller that was bootstrapped for `owner`, which is JSON like the request's. The
/// answer is whether there is one, its name, and its namespace, which you can give an engine as
/// `kubernetes.namespace`. Its JSON also has the `annotations`.
/// [Blocks until it is done or `cancel` fires. Any thread. Free `*result`: `yes`, `text`, `kubernetes_namespace`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_bootstrap_find(
    kubernetes: Text,
    owner: Text,
    cancel: Option<&fleetcore_cancel>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    run(cancel, result, error, |cancel| provider::find(kubernetes, owner, cancel))
}

/// Deletes the controller's namespace with all that is in it, its storage included, and waits up to
/// `timeout_ms` (0 for no limit) for it to go. One that is not `owner`'s controller is left alone.
/// [Blocks until it is done or `cancel` fires. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_bootstrap_destroy(
    kubernetes: Text,
    name: Text,
    owner: Text,
    timeout_ms: u64,
    cancel: Option<&fleetcore_cancel>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    run(cancel, None, error, |cancel| provider::destroy(kubernetes, name, owner, timeout_ms, cancel))
}

#[cfg(feature = "kubernetes")]
mod provider {
    use std::time::Duration;

    use super::{Cancel, Result, Text, fleetcore_result};
    use crate::bootstrap::{Bootstrapped, Found};
    use crate::ffi::inputs::required_document;
    use crate::ffi::pointer::Arena;
    use crate::ffi::request::answers;
    use crate::providers::KubernetesBootstrap;

    answers! {
        Bootstrapped => |it, result, arena| {
            result.text = arena.text(&it.namespace);
            (result.texts, result.count) = (arena.texts(&it.addresses), it.addresses.len());
        };
        Found => |it, result, arena| {
            (result.yes, result.text) = (true, arena.text(&it.name));
            result.kubernetes_namespace = arena.text(&it.namespace);
        };
    }

    fn open(kubernetes: Text) -> Result<KubernetesBootstrap> {
        KubernetesBootstrap::new(required_document(kubernetes, "kubernetes")?)
    }

    pub(super) fn deploy(
        kubernetes: Text,
        request: Text,
        progress: impl Fn(Text, Text),
        cancel: &Cancel,
    ) -> Result<Box<fleetcore_result>> {
        let request = required_document(request, "request")?;
        let controller = open(kubernetes)?.deploy(&request, cancel, |news| {
            let arena = Arena::default();
            progress(arena.text(news.step.to_string()), arena.text(&news.message));
        });
        controller.map(fleetcore_result::of)
    }

    pub(super) fn find(kubernetes: Text, owner: Text, cancel: &Cancel) -> Result<Box<fleetcore_result>> {
        let owner = required_document(owner, "owner")?;
        open(kubernetes)?.find(&owner, cancel).map(fleetcore_result::of)
    }

    pub(super) fn destroy(
        kubernetes: Text,
        name: Text,
        owner: Text,
        timeout_ms: u64,
        cancel: &Cancel,
    ) -> Result<Box<fleetcore_result>> {
        let (name, owner) = (name.get("name")?, required_document(owner, "owner")?);
        let timeout = if timeout_ms == 0 { Duration::MAX } else { Duration::from_millis(timeout_ms) };
        open(kubernetes)?.destroy(name, &owner, timeout, cancel).map(fleetcore_result::of)
    }
}

#[cfg(not(feature = "kubernetes"))]
mod provider {
    use super::{Cancel, Result, Text, fleetcore_result};
    use crate::model::Error;

    type Answer = Result<Box<fleetcore_result>>;

    fn not_built() -> Answer {
        Err(Error::Disabled("fleetcore was built without the `kubernetes` feature".into()))
    }

    pub(super) fn deploy(_: Text, _: Text, _: impl Fn(Text, Text), _: &Cancel) -> Answer {
        not_built()
    }

    pub(super) fn find(_: Text, _: Text, _: &Cancel) -> Answer {
        not_built()
    }

    pub(super) fn destroy(_: Text, _: Text, _: Text, _: u64, _: &Cancel) -> Answer {
        not_built()
    }
}
