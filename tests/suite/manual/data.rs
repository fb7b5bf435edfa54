//! The manual's JSON, HCL and YAML, each read as what its page says that it is.

use std::net::TcpListener;
use std::path::PathBuf;

use fleetcore::config::Config;
use fleetcore::job::Update;
use fleetcore::providers::LocalSettings;
use fleetcore::workload::ClusterReport;
use fleetcore::{Job, PoolSpec};

use super::{Snippet, snippet, snippets};

/// A kubeconfig whose server never answers.
pub struct Silent {
    pub path: PathBuf,
    _held: (TcpListener, tempfile::TempDir),
}

impl Silent {
    pub fn new() -> Self {
        let (listener, folder) = (TcpListener::bind("127.0.0.1:0").unwrap(), tempfile::tempdir().unwrap());
        let path = folder.path().join("kubeconfig");
        let server = format!("https://{}", listener.local_addr().unwrap());
        let config = serde_json::json!({
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "users": [{"name": "u", "user": {"token": "t"}}],
            "clusters": [{"name": "c", "cluster": {"server": server}}],
        });
        std::fs::write(&path, config.to_string()).unwrap();
        Self { path, _held: (listener, folder) }
    }
}

fn config(text: &str) -> Config {
    text.parse().unwrap_or_else(|error| panic!("{error}, in {text}"))
}

/// The `update` block of a job, which the two snippets give in part.
fn staged(text: String) -> Update {
    Job::parse(text).unwrap().groups.into_iter().find(|it| it.name == "web").unwrap().update
}

#[test]
fn each_document_is_read() {
    for Snippet { page, language, text } in snippets() {
        match (&*page, &*language) {
            ("README.md" | "docs/reference/job-files.md" | "docs/tutorial.md", "hcl") => {
                assert_eq!(Job::parse(text).unwrap().id, "web")
            }
            ("docs/reference/templates.md" | "docs/reference/kubernetes-tasks.md", "hcl") => {
                assert_eq!(Job::parse(text).unwrap().id, "proxy")
            }
            ("docs/reference/local-tasks.md" | "docs/reference/artifacts.md", "hcl") => {
                assert_eq!(LocalSettings::default().check(&Job::parse(text).unwrap()), [])
            }
            ("docs/reference/docker.md", "hcl") => {
                let settings = config(&snippet(&page, "json")).local.unwrap().settings;
                assert_eq!(settings.check(&Job::parse(text).unwrap()), []);
            }
            ("docs/reference/docker.md", "json") => assert_ne!(config(&text), Config::default()),
            ("docs/reference/job-types.md", "hcl") => assert!(Job::parse(text).unwrap().is_parent()),
            (
                "docs/reference/configuration.md"
                | "docs/reference/high-availability.md"
                | "docs/reference/kubernetes-runner.md"
                | "docs/reference/kubernetes-docker.md",
                "json",
            ) => {
                assert_ne!(config(&text), Config::default());
            }
            ("docs/reference/ec2.md", "json") => {
                let settings = config(&format!(r#"{{"broker": "ec2", "ec2": {text}}}"#)).ec2.unwrap();
                assert_eq!(settings.region, "eu-west-1");
            }
            ("docs/reference/kubernetes.md", "json") => {
                let whole = config(&format!(r#"{{"cluster": "kubernetes", "kubernetes": {text}}}"#));
                assert_eq!(whole.kubernetes.unwrap().namespace.unwrap(), "shop");
            }
            // `code` deploys it.
            ("docs/reference/kubernetes.md", "yaml") => assert_eq!(text, snippet(&page, "yaml")),
            ("docs/reference/applications.md", "json") => {
                assert_eq!(strictly::<Vec<ClusterReport>>(&text).len(), 2);
            }
            ("docs/reference/pools.md", "json") => {
                assert_eq!(strictly::<PoolSpec>(&text).idle_time.as_secs(), 60)
            }
            ("docs/reference/progressive-delivery.md", "hcl") => {
                let task = r#"task "t" { driver = "exec" }"#;
                let web = text.replacen('\n', &format!("\n{task}\n"), 1);
                let update = staged(format!("job \"shop\" {{\ngroup \"db\" {{\n{task}\n}}\n{web}}}"));
                assert_eq!(update.steps.len(), 6);
            }
            ("docs/reference/progressive-delivery.md", "json") => {
                let tasks = r#""Tasks": [{"Name": "t", "Driver": "exec"}]"#;
                let groups = format!(r#"[{{"Name": "db", {tasks}}}, {{"Name": "web", {tasks}, {text}}}]"#);
                assert_eq!(staged(format!(r#"{{"ID": "shop", "TaskGroups": {groups}}}"#)).steps.len(), 4);
            }
            (_, "hcl" | "json" | "yaml") => panic!("no test reads the {language} of {page}"),
            _ => {}
        }
    }
}

fn strictly<T: serde::de::DeserializeOwned>(text: &str) -> T {
    let mut document = serde_json::Deserializer::from_str(text);
    serde_ignored::deserialize(&mut document, |key| panic!("{key} is unknown")).unwrap()
}
