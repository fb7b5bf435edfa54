//! Runs the actions of a trace file on the manual clock, and prints the same document with
//! fleetcore's own `error`, `result` and `state` in every step.
//!
//! ```text
//! cargo run --release --example replay -- tests/nomad/traces.json
//! ```

mod cluster;
mod observe;
mod trace;

use std::io::Write;
use std::process::ExitCode;

fn run(path: &str) -> Result<(), Box<dyn std::error::Error>> {
    let replayed = trace::replay(serde_json::from_slice(&std::fs::read(path)?)?)?;
    Ok(writeln!(std::io::stdout(), "{replayed:#}")?)
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [path] = &arguments[..] else {
        eprintln!("usage: replay FILE");
        return ExitCode::from(2);
    };
    match run(path) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("replay: {path}: {error}");
            ExitCode::FAILURE
        }
    }
}
