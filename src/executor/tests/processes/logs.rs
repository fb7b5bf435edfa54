//! Rotating and reading logs.

use std::os::unix::fs::symlink;

use super::*;
use crate::executor::logs::read;
use crate::model::LogRequest;
use crate::model::job::LogPolicy;

const MIB: u64 = 1 << 20;
const WAIT: &str = "until test -e $OUT/go; do sleep 0.02; done";

fn limited(script: &str, files: u32) -> Assignment {
    alone(1, with(shell("app", script), json!({"LogConfig": {"MaxFiles": files, "MaxFileSizeMB": 1}})))
}

/// The names and sizes of the files of standard output.
fn files(dir: &AllocationDir) -> BTreeMap<String, u64> {
    let sizes = layout::entries(&dir.logs()).unwrap().into_iter().filter_map(|path| {
        Some((path.file_name()?.to_str()?.strip_prefix("app.stdout.")?.into(), path.metadata().ok()?.len()))
    });
    sizes.collect()
}

fn tail(dir: &AllocationDir, bytes: u64) -> Vec<u8> {
    read(dir, "app", &LogRequest { tail: Some(bytes), limit: usize::MAX, ..LogRequest::default() })
        .unwrap()
        .data
}

#[test]
fn logs_rotate_between_lines_while_the_host_is_down_and_read_back_whole() {
    const LINES: usize = 800_000;
    let root = Root::new();
    let app = limited(&format!("{WAIT}; seq {LINES}; exec sleep 600"), 3);
    let (host, dir) = (root.host(), dir_of(&root, &app));
    host.start(&app);
    process_of(&root, &app);
    host.local.runner.detach();
    fs::write(root.file("go"), "").unwrap();
    eventually(|| tail(&dir, 7) == format!("{LINES}\n").as_bytes());

    assert_eq!(Vec::from_iter(files(&dir).into_keys()), ["3", "4", "5"]);
    for (number, size) in files(&dir) {
        assert!(
            size <= MIB
                && fs::read(dir.logs().join(format!("app.stdout.{number}"))).unwrap().ends_with(b"\n")
        );
    }
    // A cursor into a file that has gone leads to the oldest that is kept.
    let (mut request, mut all) =
        (LogRequest { cursor: "0:5".into(), limit: 300_001, ..LogRequest::default() }, vec![]);
    while let chunk = read(&dir, "app", &request).unwrap()
        && !chunk.data.is_empty()
    {
        assert!(chunk.data.len() <= request.limit);
        all.extend(chunk.data);
        request.cursor = chunk.cursor;
    }
    assert_eq!(all.len() as u64, files(&dir).values().sum::<u64>());
    let numbers =
        Vec::from_iter(str::from_utf8(&all).unwrap().lines().map(|it| it.parse::<usize>().unwrap()));
    assert!(numbers.iter().copied().eq(numbers[0]..=LINES));
    assert!(tail(&dir, MIB) == all[all.len() - MIB as usize..]);
    request.cursor = "elsewhere".into();
    assert_eq!(read(&dir, "app", &request).unwrap_err().kind(), std::io::ErrorKind::InvalidInput);
}

#[test]
fn new_limits_hold_for_a_task_that_runs() {
    let root = Root::new();
    let app =
        alone(1, shell("app", &format!("{WAIT}; head -c {} /dev/zero; echo end; exec sleep 600", 3 * MIB)));
    let (mut host, dir) = (root.host(), dir_of(&root, &app));
    host.start(&app);
    process_of(&root, &app).limit_logs(&LogPolicy { max_files: 2, max_file_size_mib: 1, disabled: false });
    fs::write(root.file("go"), "").unwrap();
    eventually(|| tail(&dir, 4) == b"end\n");
    assert_eq!(files(&dir), [("2".into(), MIB), ("3".into(), 4)].into());
    host.stop(&app);
}

#[test]
fn logs_leave_room_on_a_small_disk_and_a_full_one_prevents_no_stop() {
    let disk = std::env::temp_dir().display().to_string();
    let own = std::env::current_exe().unwrap().display().to_string();
    let size = (16 * MIB).to_string();
    if !is_alone(&[
        "bwrap",
        "--dev-bind",
        "/",
        "/",
        "--size",
        &size,
        "--tmpfs",
        &disk,
        "--ro-bind",
        &own,
        &own,
    ]) {
        return;
    }
    let root = Root::new();
    let script = format!("head -c {} /dev/zero; echo end; {WAIT}; exec yes", 40 * MIB);
    let app = alone(1, shell("app", &script));
    let (mut host, dir) = (root.host(), dir_of(&root, &app));
    host.start(&app);
    eventually(|| tail(&dir, 4) == b"end\n");
    fs::write(root.file("store"), vec![1; 3 * MIB as usize]).unwrap();

    fs::write(root.file("filler"), vec![1; 16 * MIB as usize]).unwrap_err();
    fs::write(root.file("go"), "").unwrap();
    assert_eq!(host.stop(&app).tasks["app"].message, "was stopped");
}

#[test]
fn what_a_task_puts_among_its_logs_is_neither_written_nor_read() {
    let root = Root::new();
    let app = limited("echo mine; exec sleep 600", 10);
    let (mut host, dir) = (root.host(), dir_of(&root, &app));
    dir.create(&app).unwrap();
    fs::write(root.file("outside"), "theirs\n").unwrap();
    symlink(root.file("outside"), dir.log("app", "stdout")).unwrap();
    assert!(Command::new("mkfifo").arg(dir.log("app", "stderr")).status().unwrap().success());
    host.start(&app);
    eventually(|| tail(&dir, 100) == b"mine\n");
    assert_eq!(fs::read_to_string(root.file("outside")).unwrap(), "theirs\n");
    let errors = LogRequest { stream: crate::model::LogStream::Stderr, ..LogRequest::default() };
    assert!(read(&dir, "app", &errors).unwrap().data.is_empty());

    fs::rename(dir.logs(), root.file("moved")).unwrap();
    symlink(root.file("moved"), dir.logs()).unwrap();
    assert!(tail(&dir, 100).is_empty());
    host.stop(&app);
}
