//! Tasks of `raw_exec` that name a user.

use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::os::user::User;

#[test]
fn a_task_runs_as_its_user_who_gets_into_no_other_allocation() {
    let root = Root::new();
    let mut host = root.host();
    let nobody = User::find("nobody").unwrap().unwrap();
    let script = "echo $(id -u) $(id -G) $USER >/dev/stdout
        for it in . local secrets $TMPDIR $NOMAD_ALLOC_DIR/. $NOMAD_ALLOC_DIR/data $NOMAD_ALLOC_DIR/tmp .. ../.run; do
            touch $it/a && printf 'yes ' || printf 'no '
        done; echo
        for it in ../.run ../.. ../../.. ../../1-0/app ../../2-0/app ../../2-0/alloc; do ls -d $it/. && ls $it; done |
            grep -v '/\\.$'
        echo end; exec sleep 600";
    let user = |id, name: &str, script| alone(id, with(shell("app", script), json!({"User": name})));
    let app = user(3, &nobody.uid.to_string(), script);
    if own_uid() != 0 {
        let problems = host.local.runner.check(&user(3, "root", "").job);
        return assert!(problems[0].message.contains("only a host that is root"), "{problems:?}");
    }
    assert_eq!(host.local.runner.check(&app.job), []);
    fs::set_permissions(root.0.path(), fs::Permissions::from_mode(0o711)).unwrap();
    host.start(&user(1, "", "exec sleep 600"));
    host.start(&user(2, "daemon", "exec sleep 600"));
    host.start(&app);
    let identity = format!("{} {} nobody", nobody.uid, nobody.gid);
    assert_eq!(
        printed(&dir_of(&root, &app), "app", 3),
        [&identity, "yes yes yes yes yes yes yes no no ", "end"]
    );
    assert_eq!(host.stop(&app).status, ClientStatus::Complete);

    fs::set_permissions(root.0.path(), fs::Permissions::from_mode(0o700)).unwrap();
    for (app, reason) in [
        (user(4, "nobody", "true"), "cannot enter its working directory: Permission denied"),
        (user(5, "no-such-user", "true"), "this host has no user \"no-such-user\""),
    ] {
        host.start(&app);
        let message = &host.end(&app).message;
        assert!(message.contains(reason), "{message}");
    }
}
