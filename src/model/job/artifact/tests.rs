//! Plans and refusals.

use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::model::job::{Job, Task};
use crate::model::{Allocation, Assignment};

const MD5: &str = "df6a4178aec9fbdc1d6d7e3634d1bc33";

fn task(block: Value) -> Task {
    let task =
        json!({"Name": "app", "Env": {"V": "1.2", "TOKEN": "s3cret", "UP": "../.."}, "Artifacts": [block]});
    serde_json::from_value(task).unwrap()
}

fn plan(block: Value) -> Result<Plan, String> {
    let task = task(block);
    let job: Job = serde_json::from_value(json!({"TaskGroups": [{"Name": "web", "Tasks": [task]}]})).unwrap();
    let allocation = Allocation { group: "web".into(), ..Allocation::default() };
    let assignment = Assignment { allocation, job: Arc::new(job), profile: Arc::default(), instance: None };
    task.artifacts()[0].plan(&assignment, &task)
}

#[test]
fn the_server_gets_every_option_but_the_three_that_say_what_to_do() {
    let plan = plan(json!({
        "GetterSource": format!("https::HTTPS://me:p%40ss@[::1]:8443/é v${{V}}?sig=a%2Fb&checksum=md5:{MD5}&v=1#top"),
        "GetterOptions": {"v": "a&b ${V}", "archive": "tgz"},
        "GetterHeaders": {"X-Token": "${TOKEN}"},
        "RelativeDest": "${NOMAD_ALLOC_DIR}/${V}",
    }))
    .unwrap();
    assert_eq!(plan.url, "https://[::1]:8443/%C3%A9%20v1.2?sig=a%2Fb&v=a%26b%201.2");
    assert_eq!(plan.shown, "https://[::1]:8443/%C3%A9%20v1.2");
    let headers = [("X-Token", "s3cret"), ("Authorization", "Basic bWU6cEBzcw==")];
    assert_eq!(plan.headers, headers.map(|(name, value)| (name.into(), value.into())));
    assert_eq!(plan.checksum, Some(Checksum { algorithm: Algorithm::Md5, hex: MD5.into() }));
    assert_eq!(plan.archive, Some(Archive::Tar(Some(Compression::Gzip))));
    assert_eq!(plan.placement, Placement::Tree { directory: "../alloc/1.2".into(), subdirectory: vec![] });
}

#[test]
fn the_destination_is_a_directory_unless_the_mode_is_file() {
    let file = |path: &str| Placement::File(path.into());
    let tree = |names: &[&str]| Placement::Tree {
        directory: "local".into(),
        subdirectory: names.iter().map(ToString::to_string).collect(),
    };
    for (path, mode, destination, expected) in [
        ("/my%20app", "", "", file("local/my app")),
        ("/app", "any", "bin", file("bin/app")),
        ("/app", "any", ".", file("app")),
        ("/app", "file", "", file("local/app")),
        ("/app", "file", "bin/", file("bin/app")),
        ("", "file", "/local/index.html", file("local/index.html")),
        ("/get?filename=app", "", "", file("local/app")),
        ("/app.xz", "", "", file("local/app")),
        ("/app.zip?archive=false", "", "", file("local/app.zip")),
        ("/app.zip", "file", "local/a", file("local/a")),
        ("//a//app", "", "", file("local/app")),
        ("/app.tar.gz", "dir", "", tree(&[])),
        ("/app.zip//app-*/bin/", "", "", tree(&["app-*", "bin"])),
    ] {
        let source = format!("http://files.test{path}");
        let block = json!({"GetterSource": source, "GetterMode": mode, "RelativeDest": destination});
        assert_eq!(problems(&task(block.clone())), [], "{block}");
        assert_eq!(plan(block.clone()).unwrap().placement, expected, "{block}");
    }
}

#[test]
fn a_repository_on_github_is_fetched_as_the_archive_of_one_commit() {
    for (source, options, archive, inside) in [
        ("github.com/a/b", json!({}), "HEAD", "*"),
        ("github.com/a/b/etc/app/", json!({"depth": "1"}), "HEAD", "*/etc/app"),
        ("git::https://github.com/a/b.git//etc?ref=v${V}", json!({}), "v1.2", "*/etc"),
        ("git::https://github.com/a/b", json!({"ref": "fix/#1"}), "fix/%231", "*"),
    ] {
        let block = json!({"GetterSource": source, "GetterOptions": options});
        assert_eq!(problems(&task(block.clone())), [], "{block}");
        let (plan, subdirectory) = (plan(block).unwrap(), inside.split('/').map(Into::into).collect());
        assert_eq!(plan.url, format!("https://github.com/a/b/archive/{archive}.tar.gz"));
        assert_eq!(plan.placement, Placement::Tree { directory: "local".into(), subdirectory });
    }
    let release = "https://github.com/a/b/releases/download/v1/b";
    assert_eq!(plan(json!({"GetterSource": release})).unwrap().url, release);
}

#[test]
fn what_cannot_be_fetched_is_refused_at_its_field_without_its_secrets() {
    let option = |name: &str, value: &str| json!({"GetterOptions": {name: value}});
    let source = |text: &str| json!({"GetterSource": text});
    for (mut block, field, words) in [
        (source(""), "GetterSource", "must begin with http://"),
        (source("files.test/a/b"), "GetterSource", "must begin with http://"),
        (source("git@github.com:a/b.git"), "GetterSource", "must begin with http://"),
        (source("github.com/a"), "GetterSource", "OWNER/REPOSITORY"),
        (source("github.com/a/b?sshkey=s3cret"), "GetterSource", "only a public repository"),
        (source("git::https://s3cret@github.com/a/b"), "GetterSource", "only a public repository"),
        (source("github.com/a/b?ref=../../c"), "GetterSource", "must name a branch"),
        (source("github.com/a/b//../c"), "GetterSource", "outside the archive"),
        (json!({"GetterSource": "github.com/a/b/c", "GetterMode": "file"}), "GetterSource", "raw HTTPS URL"),
        (source("git@files.test:a/b.git"), "GetterSource", "must begin with http://"),
        (source("git::https://s3cret@files.test/${V}"), "GetterSource", "not git"),
        (source("s3::${URL}"), "GetterSource", "not s3"),
        (source("file:///etc/passwd"), "GetterSource", "not file"),
        (source("http://me:s3cret/x@files.test/a"), "GetterSource", "no valid host"),
        (source("http://files.test/?key=s3cret"), "GetterSource", "no file name"),
        (source("http://files.test/%2E%2E%2Fa"), "GetterSource", "no file name"),
        (source("http://files.test/${V}.tar.zst"), "GetterSource", "are unpacked"),
        (source("http://files.test/a.zip//../b"), "GetterSource", "outside the archive"),
        (option("checksum", "file:${URL}"), "GetterOptions", "from a file"),
        (option("checksum", "crc:1"), "GetterOptions", "begins with md5:"),
        (option("checksum", &format!("sha256:{MD5}")), "GetterOptions", "64 hexadecimal"),
        (option("archive", "rar"), "GetterOptions", "are unpacked"),
        (json!({"GetterHeaders": {"A": "s3cret\r\nB: c"}}), "GetterHeaders", "control character"),
        (json!({"GetterHeaders": {"A: s3cret": "b"}}), "GetterHeaders", "name"),
        (json!({"GetterMode": "dir"}), "GetterMode", "needs a tar or zip"),
        (json!({"GetterMode": "all"}), "GetterMode", "any, file or dir"),
        (json!({"RelativeDest": "${NOMAD_TASK_DIR}/../../b"}), "RelativeDest", "leads outside"),
    ] {
        block.as_object_mut().unwrap().entry("GetterSource").or_insert("http://files.test/a".into());
        let [problem] = &problems(&task(block.clone()))[..] else { panic!("{block}") };
        assert_eq!(problem.path, format!("Artifacts[0].{field}"), "{block}");
        assert!(problem.message.contains(words) && !problem.message.contains("s3cret"), "{problem}");
    }
}

#[test]
fn a_reference_is_judged_once_its_value_is_known() {
    for (block, words) in [
        (json!({"GetterSource": "${V}"}), "must begin with http://"),
        (json!({"GetterSource": "http://${NONE}/a"}), "does not have"),
        (json!({"GetterSource": "http://files.test/a", "RelativeDest": "${UP}"}), "leads outside"),
        (json!({"GetterSource": "http://files.test/a", "GetterOptions": {"checksum": "md5:${V}"}}), "32 hex"),
    ] {
        assert_eq!(problems(&task(block.clone())), [], "{block}");
        assert!(plan(block.clone()).err().unwrap().contains(words), "{block}");
    }
}
