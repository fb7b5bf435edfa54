//! The blocks that runners act on: `template`, `artifact`, `logs`, `volume_mount` and `check_restart`.

use fleetcore::Job;
use fleetcore::job::{Group, LogPolicy, Task, Template};
use serde_json::json;

/// `body` starts on line 6, and each semicolon in it ends a line.
fn text(body: &str) -> String {
    let head = "job \"app\" {\ngroup \"web\" {\nvolume \"data\" { source = \"data\" }\ntask \"main\" {\ndriver = \"test\"";
    format!("{head}\n{}\n}}\n}}\n}}\n", body.replace(';', "\n"))
}

#[test]
fn a_bad_block_is_refused_at_its_line() {
    let template = |rest: &str| format!(r#"template {{;data = "a";destination = "local/a";{rest};}}"#);
    let service = |rest: &str| format!(r#"service {{;provider = "nomad";port = 80;{rest};}}"#);
    for (body, line, cause) in [
        (r#"template { data = "a" }"#.into(), 6, "Must specify a destination"),
        (r#"template { destination = "a" }"#.into(), 6, "needs data or a source"),
        (r#"template {;data = "a";destination = "local/../../../a";}"#.into(), 8, "escapes"),
        (r#"template {;data = "a";destination = "${NOMAD_ALLOC_DIR}/../../a";}"#.into(), 8, "escapes"),
        (template(r#"};template {;data = "b";destination = "${NOMAD_TASK_DIR}//a""#), 12, "Another template"),
        (template(r#"source = "b""#), 9, "not both"),
        (template(r#"perms = "rw""#), 9, "as octal"),
        (template(r#"perms = "17777""#), 9, "as octal"),
        (template("uid = -2"), 9, "-2 is not a uid"),
        (template(r#"splay = "-1s""#), 9, "negative"),
        (template(r#"change_mode = "reload""#), 9, "use restart, signal, script or noop"),
        (template(r#"change_mode = "signal";env = true"#), 9, "cannot use signals"),
        (template(r#"change_mode = "script""#), 9, "needs a change_script"),
        (template(r#"change_mode = "script";change_script {}"#), 10, "needs a command"),
        (template(r#"change_script { command = "a" }"#), 9, "only with change_mode"),
        (template(r#"wait {;min = "9s";max = "2s";}"#), 9, "min (9s) is longer than its max (2s)"),
        ("artifact {}".into(), 6, "needs a source"),
        (r#"artifact {;source = "a";mode = "all";}"#.into(), 8, "use any, file or dir"),
        (r#"artifact {;source = "a";destination = "../../a";}"#.into(), 8, "escapes"),
        ("logs {;max_files = 0;}".into(), 7, "number of files is 1"),
        ("logs {;max_file_size = 0;}".into(), 7, "size is 1MB"),
        ("logs {;max_files = 30;}".into(), 6, "log storage (300 MB) must be less"),
        (r#"volume_mount { volume = "data" }"#.into(), 6, "no destination"),
        (r#"volume_mount { destination = "/a" }"#.into(), 6, "no volume \"\""),
        (
            r#"volume_mount {;volume = "data";destination = "/a";propagation_mode = "all";}"#.into(),
            9,
            "propagation_mode",
        ),
        (r#"volume_mount {;volume = "data";destination = "/a";selinux_label = "y";}"#.into(), 9, "z or Z"),
        (service("check_restart {;ignore_warnings = true;}"), 10, "only supported for Consul"),
        (service("check_restart {;limit = -1;}"), 10, "negative"),
    ] {
        let problems = Job::parse(text(&body)).unwrap_err();
        let said = problems.to_string();
        assert!(
            problems.len() == 1 && said.starts_with(&format!("{line}:")) && said.contains(cause),
            "{said}, for {body}"
        );
    }
}

#[test]
fn a_block_that_would_read_as_absent_is_refused() {
    for (key, value, path) in [
        ("Templates", json!([{"DestPath": "a", "EmbeddedTmpl": "a", "Once": "yes"}]), "Templates[0].Once"),
        ("Artifacts", json!({"GetterSource": "a"}), "Artifacts"),
        ("LogConfig", json!({"MaxFiles": -1}), "LogConfig.MaxFiles"),
        ("VolumeMounts", json!([{"Volume": 1}]), "VolumeMounts[0].Volume"),
    ] {
        let mut task = Task::new("main", "test");
        task.extra.insert(key.into(), value);
        let problems = Job::new("app", [Group::new("web", 1, [task])]).validate().unwrap_err();
        assert_eq!(problems[0].path, format!("TaskGroups[0].Tasks[0].{path}"));
    }
    let mut job = Job::parse(text("service {}")).unwrap();
    job.groups[0].tasks[0].services[0].extra.insert("CheckRestart".into(), json!({"Limit": "3"}));
    assert!(job.validate().unwrap_err()[0].path.ends_with("Services[0].CheckRestart.Limit"));
}

#[test]
fn the_defaults_that_nomad_s_json_spells_out_are_the_defaults() {
    let template = json!({"SourcePath": "", "DestPath": "a", "EmbeddedTmpl": "b", "ChangeMode": "restart",
        "ChangeScript": null, "ChangeSignal": "", "Once": false, "Splay": 5_000_000_000_u64, "Perms": "0644",
        "Uid": null, "Gid": -1, "LeftDelim": "{{", "RightDelim": "}}", "Envvars": false, "VaultGrace": 0,
        "Wait": null, "ErrMissingKey": false});
    let logs = json!({"MaxFiles": 10, "MaxFileSizeMB": 10, "Enabled": null, "Disabled": false});
    let task =
        json!({"Name": "t", "Driver": "d", "Templates": [template], "LogConfig": logs, "Artifacts": null});
    let group = json!({"Name": "g", "EphemeralDisk": {"SizeMB": 10}, "Tasks": [task]});
    let job = Job::parse(json!({"ID": "j", "TaskGroups": [group]}).to_string()).unwrap();
    let mut expected = Template::new("a", "b");
    expected.gid = Some(-1);
    let task = &job.groups[0].tasks[0];
    assert_eq!((task.templates(), task.log_policy()), (vec![expected], LogPolicy::default()));
}

#[test]
fn a_heredoc_keeps_the_references_that_a_shell_or_the_task_reads() {
    let lines = r#"  ${HOME} $${HOME} $${A:-b} ${NOMAD_PORT_http} ${attr.cpu.arch} $$ %%{x} ${1 + 1};    {{ $x := "\n" }}"#;
    let file = text(&format!("template {{;destination = \"a\";data = <<-EOT;{lines};  EOT;}}"));
    let expected =
        "${HOME} ${HOME} ${A:-b} ${NOMAD_PORT_http} ${attr.cpu.arch} $$ %{x} 2\n  {{ $x := \"\\n\" }}\n";
    let data = |file: String| Job::parse(file).unwrap().groups[0].tasks[0].templates().remove(0).data;
    assert_eq!(data(format!("\u{feff}{}", file.replace('\n', "\r\n"))), expected.replace('\n', "\r\n"));
    assert_eq!(data(file), expected);
}
