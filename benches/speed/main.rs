//! The measurements that `benches/run.py` takes from Rust, one for each process. Each checks that its
//! work was done, and prints its figures as one line of JSON. `docs/reference/performance.md` has the method.

mod committing;
mod consolidating;
mod fleet;
mod footprint;
mod latency;
mod placing;
mod provisioning;
mod queue;
mod rolling;
mod small_jobs;
mod trace;
#[cfg(feature = "nomad-api")]
mod watching;

use std::path::Path;
use std::process::ExitCode;

fn main() -> ExitCode {
    // Cargo adds `--bench`.
    let arguments: Vec<String> = std::env::args().skip(1).filter(|it| it != "--bench").collect();
    let number = |text: &str| text.parse().expect("a number of jobs");
    let figures = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["place", jobs] => placing::place(number(jobs), |_| {}, |_| {}),
        ["place-constrained", jobs] => {
            placing::place(number(jobs), placing::constrain, placing::check_constrained)
        }
        ["place-durably", folder] => placing::place_durably(Path::new(folder)),
        ["small-jobs", jobs] => small_jobs::place(number(jobs)),
        ["trace", folder] => trace::bind(Path::new(folder), fleet::schedule),
        ["trace-unbatched", folder] => trace::bind(Path::new(folder), trace::one_by_one),
        ["gpus", folder, list] => trace::pack(Path::new(folder), list),
        ["commit", folder] => committing::commit(Path::new(folder)),
        ["consolidate"] => consolidating::consolidate(),
        ["floor", jobs] => placing::floor(number(jobs)),
        ["pack"] => placing::pack(),
        ["report-alone"] => latency::report(100, 0),
        ["report-in-crowd"] => latency::report(100_000, 10_000),
        ["channel"] => latency::channel(),
        ["stall"] => latency::stall(),
        ["provision"] => provisioning::provision(),
        ["queue", length] => queue::drain(length.parse().expect("a length"), queue::one_job),
        ["dispatches", length] => queue::drain(length.parse().expect("a length"), queue::dispatches),
        ["roll"] => rolling::roll(),
        #[cfg(feature = "nomad-api")]
        ["watched", queries] => watching::submit_beside(number(queries)),
        ["idle"] => footprint::idle(),
        ["open", folder] => footprint::open(Path::new(folder)),
        ["reopen", folder] => footprint::reopen(Path::new(folder)),
        _ => {
            eprintln!("run the benchmarks with `make bench`");
            return ExitCode::FAILURE;
        }
    };
    println!("{figures}");
    ExitCode::SUCCESS
}
