//! A way to an etcd member on which writes go astray.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use fleetcore::providers::{EtcdJournal, EtcdSettings};
use parking_lot::Mutex;

use super::cluster::{Cluster, agent};

/// What becomes of one request that puts keys.
#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Arrives,
    /// etcd carries it out, and the connection then breaks.
    LosesReply,
    /// The answer is an error, and the request stays on its way until [`Relay::deliver_late`].
    Lingers,
    /// It gets this status and body, and etcd never sees it.
    Answered(u16, &'static str),
}

#[derive(Default)]
struct State {
    fates: VecDeque<Fate>,
    /// The fate of every request for which there is no other, reads included.
    usual: Option<Fate>,
    lingering: Vec<Vec<u8>>,
}

pub struct Relay {
    url: String,
    member: String,
    state: Arc<Mutex<State>>,
}

fn forward(url: &str, body: &[u8]) -> (u16, String) {
    let mut reply = agent().post(url).send(body).unwrap();
    (reply.status().as_u16(), reply.body_mut().read_to_string().unwrap())
}

fn serve(mut peer: &TcpStream, member: &str, state: &Mutex<State>) -> Option<()> {
    let mut reader = BufReader::new(peer);
    let head: Vec<String> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
    let length = head.iter().find_map(|it| it.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length?];
    reader.read_exact(&mut body).ok()?;
    let url = format!("{member}{}", head[0].split(' ').nth(1)?);
    let writes = str::from_utf8(&body).ok()?.contains("request_put");
    let fate = writes.then(|| state.lock().fates.pop_front()).flatten();
    let fate = fate.or(state.lock().usual);
    let (status, reply) = match fate.unwrap_or(Fate::Arrives) {
        Fate::Arrives => forward(&url, &body),
        Fate::LosesReply => return (forward(&url, &body).0 == 0).then_some(()),
        Fate::Answered(status, reply) => (status, reply.into()),
        Fate::Lingers => {
            state.lock().lingering.push(body);
            (408, "the relay gave up".into())
        }
    };
    write!(peer, "HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{reply}", reply.len())
        .ok()
}

impl Relay {
    pub fn to(cluster: &Cluster) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let relay = Self { url, member: cluster.endpoints[0].clone(), state: Arc::default() };
        let (member, state) = (relay.member.clone(), relay.state.clone());
        std::thread::spawn(move || {
            listener.incoming().flatten().for_each(|it| _ = serve(&it, &member, &state))
        });
        relay
    }

    pub fn journal(&self) -> EtcdJournal {
        self.journal_then(&[])
    }

    /// A journal that asks the relay first, and has `others` to turn to.
    pub fn journal_then(&self, others: &[String]) -> EtcdJournal {
        let mut settings = EtcdSettings::new([&self.url].into_iter().chain(others));
        settings.request_timeout = Duration::from_secs(60);
        EtcdJournal::new(settings).unwrap()
    }

    /// Decides about the next writes.
    pub fn doom(&self, fates: &[Fate]) {
        assert!(std::mem::replace(&mut self.state.lock().fates, fates.iter().copied().collect()).is_empty());
    }

    pub fn doom_all(&self, fate: Fate) {
        self.state.lock().usual = Some(fate);
    }

    /// Hands etcd the requests that lingered, and says of each whether it wrote.
    pub fn deliver_late(&self) -> Vec<bool> {
        let lingering = std::mem::take(&mut self.state.lock().lingering);
        let url = format!("{}/v3/kv/txn", self.member);
        lingering.iter().map(|body| forward(&url, body).1.contains("succeeded")).collect()
    }
}
