//! Compares with what Go and Nomad made of the same templates.

use super::Bench;

fn compare(bench: &Bench, cases: &str) {
    let data = include_str!("record.go").split('`').nth(1).unwrap();
    let cases = Vec::from_iter(cases.lines().filter(|line| !line.is_empty() && !line.starts_with('#')));
    let mut differences = 0;
    for case in &cases {
        let (written, recorded) = case.split_once(" ⇒ ").expect("a case has not been recorded");
        let expected: Option<String> = (recorded != "error").then(|| serde_json::from_str(recorded).unwrap());
        let source = written.replace('⏎', "\n").replace('␍', "\r").replace('§', data);
        let got = bench.render(&source).map(|mut it| it.files.remove(0).text);
        if got.as_ref().ok() != expected.as_ref() {
            differences += 1;
            eprintln!("{case}\n    but here: {got:?}");
        }
    }
    assert!(cases.len() > 50 && differences == 0, "{differences} of {} cases differ", cases.len());
}

/// `TEMPLATE_CASES` names another file, such as one of random cases from record.go.
#[test]
fn the_language_is_go_s() {
    let other = std::env::var("TEMPLATE_CASES").map(|path| std::fs::read_to_string(path).unwrap());
    compare(&Bench::new(), other.as_deref().unwrap_or(include_str!("go.txt")));
}

#[test]
fn the_functions_are_nomad_s() {
    let bench = Bench::new();
    bench.set("shop/db", &[("user", "app"), ("password", "s<3\"cret"), ("port", "5432"), ("a-b", "c")]);
    bench.set("shop/db/replica", &[("host", "r1")]);
    bench.0.pass(1_500_000_000);
    compare(&bench, include_str!("nomad.txt"));
}
