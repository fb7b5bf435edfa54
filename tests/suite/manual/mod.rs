//! Every snippet of the README and of `docs/` is compiled or run.

mod code;
mod data;

use std::path::Path;

/// The tests from which the pages under `docs/` quote their code.
const QUOTED: [(&str, &str); 7] = [
    ("rust", "tests/suite/executor.rs"),
    ("rust", "tests/suite/manual/code.rs"),
    ("rust", "tests/suite/operating/calls.rs"),
    ("c", "ffi-tests/test_applications.c"),
    ("go", "go/executor_test.go"),
    ("go", "go/manual_test.go"),
    ("go", "go/examples/tutorial/main.go"),
];

/// What `tests/outside/run` builds as it stands.
const BUILT_OUTSIDE: [(&str, &str); 4] =
    [("README.md", "rust"), ("README.md", "c"), ("README.md", "go"), ("docs/reference/c.md", "cmake")];

struct Snippet {
    page: String,
    language: String,
    text: String,
}

fn read(path: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

fn pages() -> Vec<String> {
    let files = |folder: &'static str| {
        let entries = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).unwrap();
        entries.map(move |entry| format!("{folder}/{}", entry.unwrap().file_name().display()))
    };
    let docs = files("docs").chain(files("docs/reference")).filter(|page| page.ends_with(".md"));
    docs.chain(["README.md", "CHANGELOG.md", "SECURITY.md"].map(Into::into)).collect()
}

fn snippets() -> Vec<Snippet> {
    let mut found = Vec::new();
    for page in pages() {
        for block in read(&page).split("```").skip(1).step_by(2) {
            let (language, text) = block.split_once('\n').unwrap();
            found.push(Snippet { page: page.clone(), language: language.into(), text: text.into() });
        }
    }
    found
}

/// A page's only snippet in that language.
fn snippet(page: &str, language: &str) -> String {
    let mut found = snippets();
    found.retain(|it| it.page == page && it.language == language);
    assert_eq!(found.len(), 1, "the {language} snippets of {page}");
    found.remove(0).text
}

/// Code without what a formatter may change.
fn squeezed(code: &str) -> String {
    code.split_whitespace().collect::<String>().replace(",)", ")").replace(",}", "}").replace(",]", "]")
}

#[test]
fn each_snippet_is_run_by_some_test() {
    let mut unbuilt = BUILT_OUTSIDE.to_vec();
    for Snippet { page, language, text } in snippets() {
        if let Some(at) = unbuilt.iter().position(|it| *it == (&page, &language)) {
            unbuilt.remove(at);
        } else if QUOTED.iter().any(|it| it.0 == language) {
            // A test may put lines of its own where the snippet has a blank one.
            let files = Vec::from_iter(QUOTED.iter().filter(|it| it.0 == language).map(|it| it.1));
            let source: String = files.iter().map(|file| squeezed(&read(file))).collect();
            for paragraph in text.split("\n\n") {
                assert!(
                    source.contains(&squeezed(paragraph)),
                    "{files:?} lack this, of {page}:\n{paragraph}"
                );
            }
        } else {
            // `data` reads every document, `tests/manual.sh` runs every command, and the rest is to look at.
            assert!(
                ["hcl", "json", "yaml", "sh", "text", "mermaid"].contains(&&*language),
                "{page}: ```{language}"
            );
        }
    }
    assert_eq!(unbuilt, []);
}

#[test]
fn each_link_leads_to_a_file_and_its_heading() {
    let anchor = |heading: &str| -> String {
        let kept = heading.trim().chars().filter(|it| it.is_alphanumeric() || " -_".contains(*it));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    for page in pages() {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(&page);
        let prose: String = read(&page).split("```").step_by(2).collect();
        for rest in prose.split("](").skip(1).filter(|it| !it.starts_with("https://")) {
            let link = rest.split(')').next().unwrap();
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let file = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            assert!(file.exists(), "{page} links to {link}");
            if !wanted.is_empty() {
                let text = std::fs::read_to_string(file).unwrap();
                let mut headings = text.lines().filter_map(|line| line.strip_prefix('#'));
                assert!(headings.any(|it| anchor(it.trim_start_matches('#')) == wanted), "{page}: {link}");
            }
        }
    }
}
