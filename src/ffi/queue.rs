//! The queue from which a host runs its callbacks on a thread of its own choice.

use std::os::fd::{AsFd, AsRawFd};

use super::error::{fleetcore_error, fleetcore_status, guard, guard_free, guard_output};
use super::pointer::{Out, required};
use crate::{CallQueue, Responder};

/// Holds one engine's callbacks until you run them with fleetcore_queue_serve. Name it in fleetcore_ports.
///
/// Its *serving thread* is the one that last served it, and at first the one that made it. Every callback of
/// every table runs there, `destroy` included. That thread may not wait for events, progress or a shutdown,
/// and if it serves a journal, all its requests must be non-blocking. Such a call is
/// FLEETCORE_STATUS_REENTRANT, never a deadlock.
pub struct fleetcore_queue(pub(super) Queue);

pub(super) type Queue = CallQueue<Callback>;

pub(super) enum Callback {
    /// Its caller waits for the reply, or for its end.
    Awaited(Borrowed, Responder<()>),
    Owned(Box<dyn FnOnce() + Send>),
}

/// A closure on the stack of a thread that waits.
pub(super) struct Borrowed(*mut dyn FnMut());

// SAFETY: the thread that owns the closure does nothing until this is used and gone, so what the closure
// borrows is never shared. None of that is tied to a thread.
unsafe impl Send for Borrowed {}

/// Has the serving thread call `work`, and waits for that. It is left uncalled if the queue is closed.
pub(super) fn run_on(queue: &Queue, work: &mut dyn FnMut()) {
    // SAFETY: only the lifetime changes, and `ask` returns after the reply that goes with the pointer is gone.
    let work = unsafe { std::mem::transmute::<*mut (dyn FnMut() + '_), *mut (dyn FnMut() + 'static)>(work) };
    let _ = queue.ask(|reply| Callback::Awaited(Borrowed(work), reply));
}

/// Makes a queue, for one engine.
/// [Never blocks. Any thread. Free `*queue`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_queue_new(
    queue: Out<Box<fleetcore_queue>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((queue, "queue"), error, || Ok(Box::new(fleetcore_queue(Queue::new()?))))
}

/// A descriptor that is readable while a callback waits. It also becomes so, until the queue is next served, when
/// the engine has opened or shut down, and when a request without `wait->notify` has its answer. Do not read from it or close it.
/// [Never blocks. Any thread. `*descriptor` lives as long as the queue.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_queue_descriptor(
    queue: Option<&fleetcore_queue>,
    descriptor: Out<std::ffi::c_int>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((descriptor, "descriptor"), error, || Ok(required(queue, "queue")?.0.as_fd().as_raw_fd()))
}

/// Runs the callbacks that wait now, oldest first.
/// [Blocks while they run. One thread at a time.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_queue_serve(
    queue: Option<&fleetcore_queue>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard(error, || {
        let queue = &required(queue, "queue")?.0;
        for callback in std::iter::from_fn(|| queue.take()).take(queue.len().max(1)) {
            match callback {
                Callback::Owned(work) => work(),
                Callback::Awaited(work, reply) => {
                    // SAFETY: its owner waits for the reply.
                    unsafe { (*work.0)() };
                    reply.send(());
                }
            }
        }
        Ok(())
    })
}

/// Frees a queue. If its engine has not shut down, the calls that wait and all later ones fail, and `detach`
/// and `destroy` run on a thread of the library's.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_queue_free(queue: Option<Box<fleetcore_queue>>) {
    guard_free(|| {
        if let Some(queue) = queue {
            queue.0.close();
        }
    });
}
