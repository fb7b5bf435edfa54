//! Seeded runs of the properties that the targets in fuzz/ hold too. `ROUNDS` sets their length.

mod edits;
pub mod import;
pub mod readers;
#[cfg(feature = "nomad-api")]
pub mod requests;
#[cfg(feature = "templates")]
mod templates;

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;

use crate::every_record;

/// Some of the inputs must be accepted, and some refused.
fn hold(rounds: u64, property: impl Fn(&mut Rng) -> bool) {
    let rounds = std::env::var("ROUNDS").map_or(rounds, |rounds| rounds.parse().unwrap());
    let run = |seed| catch_unwind(AssertUnwindSafe(|| property(&mut Rng::with_seed(seed))));
    let verdicts =
        Vec::from_iter((0..rounds).map(|seed| run(seed).map_err(|_| eprintln!("seed {seed} failed"))));
    assert!(!verdicts.contains(&Err(())));
    assert!(verdicts.contains(&Ok(true)) && verdicts.contains(&Ok(false)));
}

/// Damages `text` in a few places, with pieces of syntax and of itself.
fn mutate(text: &str, random: &mut Rng) -> Vec<u8> {
    const PIECES: &str = "{ } [ ] ( ) \" \\ ${ %{ ~} <<-EOT <<é EOT \n \r /* # , : = - ! ? ... [*] .0 /0 %0 é \
        null true -1 1e999 -9223372036854775808 99999999999999999999 var. local. for dynamic \"\"";
    let pieces: Vec<_> = PIECES.split(' ').collect();
    let mut bytes = text.as_bytes().to_vec();
    for _ in 0..random.usize(1..4) {
        let at = random.usize(..bytes.len());
        let mut end = bytes.len().min(at + random.usize(..12));
        let from = random.usize(..text.len() - 60);
        let replacement = match random.u8(..4) {
            0 => &text.as_bytes()[from..from + random.usize(..60)],
            1 => &[],
            _ => {
                end = at;
                pieces[random.usize(..pieces.len())].as_bytes()
            }
        };
        bytes.splice(at..end, replacement.iter().copied());
    }
    bytes
}

#[test]
fn damaged_constraints_are_refused_on_one_line_or_read_back() {
    let sample = include_str!("constraints.txt");
    hold(3000, |random| readers::constraints(&String::from_utf8_lossy(&mutate(sample, random))));
}

#[test]
fn damaged_job_files_are_refused_with_a_position_or_read_back() {
    let samples = [
        include_str!("../../jobs/shop.json"),
        #[cfg(feature = "hcl")]
        include_str!("../../jobs/shop.nomad.hcl"),
        #[cfg(feature = "hcl")]
        include_str!("../../jobs/expressions.nomad.hcl"),
    ];
    hold(900, |random| readers::job(&mutate(random.choice(samples).unwrap(), random)));
}

#[test]
#[cfg(feature = "kubernetes")]
fn damaged_pod_specs_are_read_or_refused_a_line_a_problem() {
    let pod = include_str!("../kubernetes/specs/everything.yaml").replace("GROUP", "example.com");
    let samples = [&pod, include_str!("../kubernetes/specs/raw.yaml")];
    hold(400, |random| {
        readers::pod_spec(&String::from_utf8_lossy(&mutate(random.choice(samples).unwrap(), random)))
    });
}

#[test]
fn an_edited_export_is_refused_or_runs() {
    let sample: serde_json::Value = serde_json::from_str(&every_record::export()).unwrap();
    hold(300, |random| {
        let mut document = sample.clone();
        (0..random.u8(1..5)).for_each(|_| edits::edit(&mut document, random));
        import::import(document.to_string().as_bytes())
    });
}

#[test]
#[cfg(feature = "templates")]
fn a_damaged_template_renders_waits_or_fails_without_a_value() {
    let lines = [include_str!("../templates/go.txt"), include_str!("../templates/nomad.txt")].map(str::lines);
    let cases = lines.into_iter().flatten().filter_map(|line| line.split_once(" ⇒ \"")).map(|it| it.0);
    let cases = Vec::from_iter(cases.filter(|it| it.len() > 60 && !it.starts_with('§')));
    let operands =
        "$p $v $l 0 -1 9223372036854775807 -9223372036854775808 1e308 nil `` `é` `%[9]*.*[1]q` scratch";
    let operands = Vec::from_iter(operands.split(' '));
    let renderer = templates::Renderer::start();
    hold(1500, |random| {
        let case = random.choice(&cases).unwrap();
        let damaged = if random.bool() {
            String::from_utf8_lossy(&mutate(case, random)).into_owned()
        } else {
            // One action of it, with other arguments.
            let action = random.choice(Vec::from_iter(case.split("{{").skip(1))).unwrap();
            let function = action.split([' ', '}']).next().unwrap();
            let arguments = Vec::from_iter((0..random.u8(1..4)).map(|_| *random.choice(&operands).unwrap()));
            format!("{{{{{function} {}}}}}", arguments.join(" "))
        };
        let start = "{{$v := nomadVar `shop/db`}}{{$p := $v.password}}{{$l := sprig_list $p 1 $v}}";
        renderer.holds(&format!("{start}{damaged}"))
    });
}

#[test]
#[cfg(feature = "nomad-api")]
fn damaged_requests_get_a_well_formed_answer() {
    let lines = Vec::from_iter(requests::REQUESTS.lines().map(|line| format!("{line:<64}")));
    hold(600, |random| requests::request(&mutate(random.choice(&lines).unwrap(), random)));
}
