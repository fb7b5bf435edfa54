//! Stands in for the server on which a team keeps its releases.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};

use flate2::Compression;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};

/// The folder `programs` as an archive, served on loopback until the process ends.
pub struct Files {
    pub url: String,
    pub checksum: String,
}

impl Files {
    pub fn serve() -> io::Result<Self> {
        let mut builder = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        builder.append_dir_all(".", concat!(env!("CARGO_MANIFEST_DIR"), "/examples/stack/programs"))?;
        let archive = builder.into_inner()?.finish()?;
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let url = format!("http://{}/programs.tar.gz", listener.local_addr()?);
        let checksum = format!("sha256:{}", hex::encode(Sha256::digest(&archive)));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let _ = answer(&stream, &archive);
            }
        });
        Ok(Self { url, checksum })
    }
}

fn answer(mut stream: &TcpStream, body: &[u8]) -> io::Result<()> {
    BufReader::new(stream).lines().map_while(Result::ok).find(String::is_empty);
    write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len())?;
    stream.write_all(body)
}
