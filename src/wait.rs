//! How a blocking call can be cut short.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam::channel::{self, Receiver, RecvTimeoutError, Select, SendError, Sender};
use parking_lot::Mutex;

use crate::model::{Error, Result};
use crate::os::with_host_signals;
use crate::ports::Call;

type Waker = Box<dyn FnOnce() + Send>;

/// Wakes the calls that wait with it. Clones share one state, and cancelling is final.
///
/// It also serves as the [`Call`] when a test calls a port directly.
#[derive(Clone)]
pub struct Cancel {
    /// Taken by cancelling, which disconnects `fired`.
    armed: Arc<Mutex<Option<Armed>>>,
    fired: Receiver<Infallible>,
    timeout: Duration,
    epoch: u64,
}

struct Armed {
    _sender: Sender<Infallible>,
    wakers: Vec<Waker>,
}

/// What a waker has captured has the host's destructors.
impl Drop for Armed {
    fn drop(&mut self) {
        if !self.wakers.is_empty() {
            with_host_signals(|| self.wakers.clear());
        }
    }
}

impl Cancel {
    /// A token that is not cancelled.
    pub fn new() -> Self {
        Self::for_call(Duration::from_secs(60), 0)
    }

    pub(crate) fn for_call(timeout: Duration, epoch: u64) -> Self {
        let (_sender, fired) = channel::bounded(0);
        Self {
            armed: Arc::new(Mutex::new(Some(Armed { _sender, wakers: Vec::new() }))),
            fired,
            timeout,
            epoch,
        }
    }

    /// Wakes every wait that uses this token, now and later. It never blocks.
    pub fn cancel(&self) {
        let armed = self.armed.lock().take();
        if let Some(wakers) = armed.map(|mut armed| std::mem::take(&mut armed.wakers)) {
            with_host_signals(|| {
                for wake in wakers {
                    wake();
                }
            });
        }
    }
}

impl Default for Cancel {
    fn default() -> Self {
        Self::new()
    }
}

impl std::fmt::Debug for Cancel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Cancel").field("cancelled", &self.is_cancelled()).finish()
    }
}

impl Call for Cancel {
    fn is_cancelled(&self) -> bool {
        self.armed.lock().is_none()
    }

    fn wait_cancelled(&self, duration: Duration) -> bool {
        self.fired.recv_timeout(duration) == Err(RecvTimeoutError::Disconnected)
    }

    fn on_cancel(&self, wake: Waker) {
        if let Some(armed) = &mut *self.armed.lock() {
            return armed.wakers.push(wake);
        }
        wake();
    }

    fn timeout(&self) -> Duration {
        self.timeout
    }

    fn epoch(&self) -> u64 {
        self.epoch
    }
}

/// How long a blocking call may wait, in real time. A [`Duration`] or a [`Cancel`] converts to one.
#[derive(Debug, Clone, Default)]
pub struct Wait {
    timeout: Option<Duration>,
    cancel: Option<Cancel>,
    /// When the time began to run, if that is not when a call begins.
    started: Option<Instant>,
}

impl Wait {
    /// Until there is an answer, or the engine shuts down.
    pub const FOREVER: Self = Self { timeout: None, cancel: None, started: None };

    /// Gives up after `timeout`, with [`Error::TimedOut`].
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Gives up when `cancel` is cancelled, with [`Error::Cancelled`].
    pub fn cancel(mut self, cancel: &Cancel) -> Self {
        self.cancel = Some(cancel.clone());
        self
    }

    /// Has one time-out span every wait that uses this.
    #[cfg(feature = "ffi")]
    pub(crate) fn starting_now(self) -> Self {
        Self { started: Some(Instant::now()), ..self }
    }

    pub(crate) fn begin(&self) -> Waiting<'_> {
        let deadline = |timeout| self.started.unwrap_or_else(Instant::now).checked_add(timeout);
        Waiting { wait: self, deadline: self.timeout.and_then(deadline) }
    }
}

impl From<Duration> for Wait {
    fn from(timeout: Duration) -> Self {
        Self::FOREVER.timeout(timeout)
    }
}

impl From<&Cancel> for Wait {
    fn from(cancel: &Cancel) -> Self {
        Self::FOREVER.cancel(cancel)
    }
}

/// A wait whose time is running.
pub(crate) struct Waiting<'a> {
    wait: &'a Wait,
    pub deadline: Option<Instant>,
}

impl<'a> Waiting<'a> {
    /// Waits until the sender of `news` is dropped, or `until` has come. Neither is an error.
    #[cfg(feature = "local")]
    pub(crate) fn pause(&self, news: &Receiver<()>, until: Option<Instant>) -> Result<()> {
        let timer = until.map_or_else(channel::never, channel::at);
        let mut select = Select::new();
        select.recv(news);
        select.recv(&timer);
        Waiting { wait: self.wait, deadline: self.deadline }.until_ready(select)?;
        self.check()
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.wait.cancel.as_ref().is_some_and(Cancel::is_cancelled) {
            Err(Error::Cancelled)
        } else {
            Ok(())
        }
    }

    /// Waits until the one operation in `select` may be ready.
    fn until_ready(&self, mut select: Select<'a>) -> Result<()> {
        self.check()?;
        if let Some(cancel) = &self.wait.cancel {
            select.recv(&cancel.fired);
        }
        match self.deadline {
            None => drop(select.ready()),
            Some(deadline) if select.ready_deadline(deadline).is_ok() => {}
            Some(_) => {
                return Err(Error::TimedOut(format!(
                    "timed out after {:?}",
                    self.wait.timeout.unwrap_or_default()
                )));
            }
        }
        Ok(())
    }

    /// The next message; none if the channel is disconnected.
    pub(crate) fn receive<T>(&self, receiver: &'a Receiver<T>) -> Result<Option<T>> {
        if self.deadline.is_none() && self.wait.cancel.is_none() {
            return Ok(receiver.recv().ok());
        }
        loop {
            match receiver.try_recv() {
                Ok(message) => return Ok(Some(message)),
                Err(error) if error.is_disconnected() => return Ok(None),
                Err(_) => {}
            }
            let mut select = Select::new();
            select.recv(receiver);
            self.until_ready(select)?;
        }
    }

    pub(crate) fn send<T>(&self, sender: &'a Sender<T>, mut message: T) -> Result<()> {
        self.check()?;
        if self.deadline.is_none() && self.wait.cancel.is_none() {
            return sender.send(message).map_err(|SendError(_)| Error::ShutDown);
        }
        loop {
            match sender.try_send(message) {
                Ok(()) => return Ok(()),
                Err(error) if error.is_disconnected() => return Err(Error::ShutDown),
                Err(full) => message = full.into_inner(),
            }
            let mut select = Select::new();
            select.send(sender);
            self.until_ready(select)?;
        }
    }
}
