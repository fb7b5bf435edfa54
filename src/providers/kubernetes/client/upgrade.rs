//! Keeps the connection of a request that has become a WebSocket, which ureq would close.

use std::io::{self, Read};
use std::sync::Arc;

use parking_lot::Mutex;
use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, DefaultConnector, NextTimeout, Transport, TransportAdapter, time,
};
use ureq::{Agent, Error};

/// Gets the last connection that its agent has let go of.
#[derive(Debug, Clone, Default)]
pub(super) struct Handover(Arc<Mutex<Option<Box<dyn Transport>>>>);

impl Handover {
    /// An agent like `model` that connects to `address`, and pools nothing.
    pub(super) fn agent(&self, model: &Agent, address: Uri) -> Agent {
        Agent::with_parts(model.config().clone(), DefaultConnector::new().chain(self.clone()), At(address))
    }

    /// `agent` is held, so that it can interrupt the reading.
    pub(super) fn take(&self, agent: Arc<Agent>, limit: std::time::Duration) -> Option<Socket> {
        let mut transport = TransportAdapter::new(self.0.lock().take()?, Arc::new(time::Instant::now));
        transport.set_timeout(NextTimeout {
            after: limit.into(),
            reason: ureq::Timeout::RecvBody,
            per_read: None,
            per_write: None,
        });
        Some(Socket { transport, _agent: agent })
    }
}

pub(super) struct Socket {
    transport: TransportAdapter,
    _agent: Arc<Agent>,
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.transport.read(buffer)
    }
}

impl Connector<Box<dyn Transport>> for Handover {
    type Out = Lent;

    fn connect(
        &self,
        _: &ConnectionDetails,
        made: Option<Box<dyn Transport>>,
    ) -> Result<Option<Lent>, Error> {
        Ok(made.map(|transport| Lent { transport: Some(transport), owner: self.clone() }))
    }
}

#[derive(Debug)]
pub(super) struct Lent {
    transport: Option<Box<dyn Transport>>,
    owner: Handover,
}

impl Lent {
    fn transport(&mut self) -> &mut dyn Transport {
        self.transport.as_deref_mut().expect("it is taken only on drop")
    }
}

impl Transport for Lent {
    fn buffers(&mut self) -> &mut dyn Buffers {
        self.transport().buffers()
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        self.transport().transmit_output(amount, timeout)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        self.transport().await_input(timeout)
    }

    fn is_open(&mut self) -> bool {
        false
    }

    fn is_tls(&self) -> bool {
        self.transport.as_ref().is_some_and(|transport| transport.is_tls())
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        *self.owner.0.lock() = self.transport.take();
    }
}

#[derive(Debug)]
struct At(Uri);

impl Resolver for At {
    fn resolve(&self, _: &Uri, config: &Config, timeout: NextTimeout) -> Result<ResolvedSocketAddrs, Error> {
        DefaultResolver::default().resolve(&self.0, config, timeout)
    }
}
