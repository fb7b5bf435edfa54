//! A way to the API server that counts the connections through it.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use fleetcore::providers::{KubernetesAccess, KubernetesSettings};

use super::plane::Plane;

pub struct Tunnel {
    pub settings: KubernetesSettings,
    /// How many were opened, and how many of those the client has closed.
    counts: Arc<[AtomicUsize; 2]>,
}

fn pump(mut from: &TcpStream, mut to: &TcpStream) {
    let _ = std::io::copy(&mut from, &mut to);
    let _ = to.shutdown(Shutdown::Write);
}

impl Tunnel {
    pub fn to(plane: &Plane) -> Self {
        let url = plane.kubectl(&["config", "view", "--output=jsonpath={.clusters[0].cluster.server}"]);
        let server = url.trim_start_matches("https://").to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let config = std::fs::read_to_string(&plane.kubeconfig).unwrap();
        let path = plane.directory().join(format!("tunnel-{}", plane.namespace));
        std::fs::write(&path, config.replace(&server, &listener.local_addr().unwrap().to_string())).unwrap();
        let counts = Arc::<[AtomicUsize; 2]>::default();
        let tunnel = Self {
            settings: KubernetesSettings::new(KubernetesAccess::Kubeconfig(path)),
            counts: counts.clone(),
        };
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (server, counts) = (TcpStream::connect(&server).unwrap(), counts.clone());
                counts[0].fetch_add(1, SeqCst);
                std::thread::spawn(move || {
                    std::thread::scope(|scope| {
                        scope.spawn(|| pump(&server, &client));
                        pump(&client, &server);
                        counts[1].fetch_add(1, SeqCst);
                    })
                });
            }
        });
        tunnel
    }

    pub fn opened(&self) -> usize {
        self.counts[0].load(SeqCst)
    }

    pub fn open(&self) -> usize {
        let closed = self.counts[1].load(SeqCst);
        self.opened() - closed
    }
}
