//! A task keeps its secrets until it next starts, whoever restarts meanwhile.

use std::sync::atomic::{AtomicU32, Ordering};

use super::*;
use crate::executor::tests::renderer::showing;
use crate::model::{PoolSpec, Secret, SecretRequest};
use crate::ports::{Call, PortError, Vault};

/// It issues a new password whenever it is asked.
#[derive(Clone, Default)]
struct Issuer(Arc<AtomicU32>);

impl Vault for Issuer {
    fn secret(&self, _: &dyn Call, _: &SecretRequest) -> Result<Option<Secret>, PortError> {
        let password = format!("hunter{}", self.0.fetch_add(1, Ordering::SeqCst) + 1);
        Ok(Some([("password".into(), password.into())].into()))
    }
}

/// Its task has a password, and a file that shows the variable `B` without a restart.
fn with_password() -> Job {
    let text = "PASSWORD={{ with secret \"db\" }}{{ .Data.password }}{{ end }}";
    let password = showing("PASSWORD", json!({"EmbeddedTmpl": text, "Envvars": true}));
    let templates = json!([password, showing("B", json!({"ChangeMode": "noop"}))]);
    job(json!({"Tasks": [with(teller("$PASSWORD"), json!({"Templates": templates}))]}))
}

/// Has the templates rendered again, and checks that the task under `root` has kept its password until it restarts.
fn keeps_its_password(site: &Site, root: &Path, engine: &Engine, issuer: &Issuer) {
    let inside = |path: &PathBuf| layout::entries(path).unwrap();
    let dirs = inside(&root.to_owned()).into_iter().flat_map(|it| inside(&it));
    let dir = dirs.map(AllocationDir).find(|it| it.identity().is_some()).unwrap();
    let read = |name: &str| fs::read_to_string(dir.task("app").join("local").join(name)).unwrap();
    set_variable(engine, "B", "2");
    eventually(|| read("B") == "B=2");
    assert!(issuer.0.load(Ordering::SeqCst) > 1);
    assert_eq!(read("PASSWORD"), "PASSWORD=hunter1");

    let mut state = [inside(&dir.records()), inside(&root.join(".executor"))].concat();
    state.extend(state.clone().iter().flat_map(inside));
    for file in state.iter().filter(|it| it.is_file()) {
        assert!(!String::from_utf8_lossy(&fs::read(file).unwrap()).contains("hunter"), "{file:?}");
    }
    assert!(!engine.export().unwrap().contains("hunter"));

    let next = issuer.0.load(Ordering::SeqCst) + 1;
    engine.allocations().restart(allocations(engine)[0].id, "app").unwrap();
    assert_eq!(site.lines("story", 3), ["up hunter1", "down hunter1", &format!("up hunter{next}")]);
}

#[test]
fn an_engine_that_reopens_restarts_no_local_task_for_another_secret() {
    let (site, journal, issuer) = (Site(Root::new()), MemoryJournal::new(), Issuer::default());
    let open = || {
        let environment = [("OUT".into(), site.0.0.path().display().to_string())].into();
        let local =
            Local::new(site.path(), LocalSettings { environment, ..LocalSettings::default() }).unwrap();
        let builder = Engine::builder().journal(journal.clone()).vault(issuer.clone());
        builder.broker(local.broker()).runner(local.runner()).open().unwrap()
    };
    let engine = open();
    engine.pools().set(PoolSpec::new("default", 1, 1)).unwrap();
    set_variable(&engine, "B", "1");
    deploy(&engine, with_password(), 0);
    site.lines("story", 1);
    drop(engine);
    keeps_its_password(&site, &site.path(), &open(), &issuer);
}

#[test]
fn neither_the_engine_s_restart_nor_the_executor_s_restarts_a_task_for_another_secret() {
    let (site, journal, issuer) = (Site(Root::new()), MemoryJournal::new(), Issuer::default());
    let open = || builder().journal(journal.clone()).vault(issuer.clone()).open().unwrap();
    let engine = open();
    let agent = Agent::join(&site, "m1", &engine);
    set_variable(&engine, "B", "1");
    deploy(&engine, with_password(), 0);
    site.lines("story", 1);
    drop(engine);

    let engine = open();
    agent.connect(&engine);
    set_variable(&engine, "B", "3");
    let is_told = |it: &Allocation| it.tasks[0].message == "has a new \"local/B\"";
    eventually(|| is_told(&allocations(&engine)[0]));
    assert_eq!(issuer.0.load(Ordering::SeqCst), 1);

    drop(agent);
    let _agent = Agent::join(&site, "m1", &engine);
    keeps_its_password(&site, &site.file("m1"), &engine, &issuer);
}
