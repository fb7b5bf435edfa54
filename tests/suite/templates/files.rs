//! A task's templates together: their paths, options and environment files.

use std::collections::BTreeMap;

use fleetcore::job::Template;
use fleetcore::{Engine, Job};

use super::Bench;

fn edited(mut template: Template, edit: impl FnOnce(&mut Template)) -> Template {
    edit(&mut template);
    template
}

fn loading() -> Bench {
    Bench::with(Engine::builder(), [edited(Bench::supplied(), |it| it.env = true)])
}

#[test]
fn each_file_has_its_path_mode_and_options() {
    let bench = Bench::with(
        Engine::builder(),
        [
            edited(Template::new("${NOMAD_SECRETS_DIR}/./${REV}", "{{a}} [[- 1 ]]"), |it| {
                (it.left_delimiter, it.right_delimiter, it.perms) = ("[[".into(), "]]".into(), "600".into());
            }),
            Template::new("local/waits", r#"{{key "a/b"}}"#),
            edited(Bench::supplied(), |it| {
                (it.destination, it.error_on_missing_key) = ("${NOMAD_ALLOC_DIR}/x".into(), true);
            }),
        ],
    );
    let rendering = bench.render("${REV}").unwrap();
    let files = Vec::from_iter(rendering.files.iter().map(|it| (it.template, &*it.path, &*it.text, it.mode)));
    assert_eq!(files, [(0, "secrets/1", "{{a}}1", 0o600), (2, "../alloc/x", "${REV}", 0o644)]);
    assert_eq!(rendering.missing, [r#"the key "a/b""#]);

    bench.set("v", &[("k", "1")]);
    assert!(
        bench
            .error(r#"{{(nomadVar "v").none}}"#)
            .ends_with("line 1: .none: the map has no entry for this key")
    );
}

#[test]
fn a_destination_is_checked_again_once_it_is_interpolated() {
    let error = |other: &str| {
        Bench::with(Engine::builder(), [Template::new("1", "a"), Template::new(other, "b")]).error("")
    };
    assert!(error("${REV}").contains("another template has the same destination"));
    assert!(error("${EMPTY}/../../x").contains("leads outside"));
    assert!(error("local/${EMPTY}").contains("is a directory"));
}

#[test]
fn an_environment_file_is_read_however_it_was_saved() {
    let lines = r##"# a comment

        export A=1
        B = two words  # and a comment
        C="a\nb \"#\" \ud83d\udd25"
        D='a\n "#"'
        E=
        F=a=b\c 'd '"e"
        exported.x=$A
        A=again"##;
    let expected = [
        ("A", "again"),
        ("B", "two words"),
        ("C", "a\nb \"#\" 🔥"),
        ("D", "a\\n \"#\""),
        ("E", ""),
        ("F", "a=b\\c d e"),
        ("exported.x", "$A"),
    ];
    let expected = BTreeMap::from(expected.map(|(name, value)| (name.to_owned(), value.to_owned())));
    let bench = loading();
    for text in
        [lines.to_owned(), format!("\u{feff}{}\r\n", lines.replace('\n', "\r\n")), lines.replace('\n', "\r")]
    {
        assert_eq!(bench.render(&text).unwrap().environment, expected);
    }
    let hostile = "a\nEVIL=1 \"'#\\<\t";
    bench.set("a", &[("v", hostile)]);
    let loaded = bench.render(r#"V={{(nomadVar "a").v | toJSON}}"#).unwrap().environment;
    assert_eq!(loaded, [("V".into(), hostile.into())].into());
}

#[test]
fn a_bad_line_is_named_by_its_number_alone() {
    let bench = loading();
    for line in
        ["hunter2", "hunter2 x=1", "=hunter2", "A=\"hunter2", "A=hunter2'", "A=\"\\hunter2\"", "A=hunter2\0"]
    {
        let error = bench.error(&format!("OK=1\n{line}\n"));
        assert!(
            error.contains(r#""local/out": line 2 of the rendered file"#) && !error.contains("hunter"),
            "{error}"
        );
    }
}

#[test]
fn other_templates_read_what_an_environment_file_adds() {
    let bench = Bench::with(
        Engine::builder(),
        [
            Template::new("reads", r#"{{env "ADDED"}} {{env "REV"}}"#),
            Template::new("apart", r#"{{env "REV"}}{{env "NOMAD_PORT_none"}}"#),
            edited(Template::new("env", "ADDED={{key \"a/b\"}}\nREV=2"), |it| it.env = true),
        ],
    );
    let texts = || Vec::from_iter(bench.render("").unwrap().files.into_iter().map(|it| it.text));
    assert_eq!(texts(), ["1"]);
    bench.set("a", &[("b", "c")]);
    assert_eq!(texts(), ["c 1", "1", "ADDED=c\nREV=2"]);
}

#[test]
fn timestamp_reads_the_engine_s_clock() {
    let bench = Bench::new();
    let start: u64 = bench.text(r#"{{timestamp "unix"}}"#).parse().unwrap();
    bench.0.pass(4_107_575_223 - start);
    let layout = "Mon Monday Jan January 2006 06 01 1 02 2 _2 002 15 03 3 04 4 05 5 PM pm .000|.999|%d";
    assert_eq!(
        bench.text(&format!("{{{{timestamp}}}} {{{{timestamp {layout:?}}}}}")),
        "2100-03-01T09:07:03Z Mon Monday Mar March 2100 00 03 3 01 1  1 060 09 09 9 07 7 03 3 AM am .000||%d"
    );
}

#[test]
fn the_manual_s_job_renders_as_the_manual_says() {
    let page = include_str!("../../../docs/reference/templates.md");
    let snippet = |language: &str| page.split(language).nth(1).unwrap().split("```").next().unwrap();
    let bench = Bench(crate::world::World::new());
    bench.0.submit(Job::parse(snippet("```hcl\n").replace("\"exec\"", "\"test\"")).unwrap());
    bench.set("shop/db", &[("user", "shop"), ("password", "it's #1")]);
    let request = fleetcore::RenderRequest::new("nginx");
    let rendering = bench.0.allocations().render(fleetcore::AllocationId(1), request).unwrap();
    assert_eq!(rendering.files[0].text, snippet("```text\n"));
    assert_eq!(rendering.environment["DB_PASSWORD"], "it's #1");
}

#[cfg(feature = "local")]
#[test]
fn a_built_in_runner_refuses_what_cannot_render() {
    let refusal = |template: Template| {
        let job = crate::world::job("1", 1, |group| {
            group.tasks[0].driver = "raw_exec".into();
            group.tasks[0].config.insert("command".into(), "/bin/true".into());
            group.tasks[0].add_template(template);
        });
        let problems = fleetcore::providers::LocalSettings::default().check(&job);
        problems
            .iter()
            .map(|it| format!("{}: {}", it.path.rsplit('.').next().unwrap(), it.message))
            .collect::<String>()
    };
    assert_eq!(refusal(Template::new("a", r#"{{key "a/b"}}"#)), "");
    for (data, expected) in [
        ("\n{{if 1}}\n", "line 2: this if has no end"),
        ("{{ nomadvar 1 }}", "line 1: function \"nomadvar\" is not defined; did you mean nomadVar?"),
        ("{{ 1 | default 2 }}", "did you mean sprig_default?"),
        ("{{ file \"/etc/passwd\" }}", "they cannot reach into a machine"),
        ("{{ sprig_uuidv4 }}", "the same text from the same values"),
        ("{{ .a-b }}", "read such a key with index"),
    ] {
        let said = refusal(Template::new("a", data));
        assert!(said.starts_with("EmbeddedTmpl: Template \"a\", line") && said.contains(expected), "{said}");
    }
    assert!(refusal(Template::new("../other/a", "a")).starts_with("DestPath: "));
    assert!(
        refusal(edited(Template::new("a", "#!/bin/sh\r\n"), |it| it.perms = "755".into())).contains("CRLF")
    );
}
