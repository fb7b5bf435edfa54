//! What a task may have put where the runner reads and writes.

use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::process::Command;

use super::*;
use crate::executor::beneath;

impl Site {
    fn write(&self, path: &str) -> std::io::Result<()> {
        beneath::write(&self.task_dir(), path, b"abc", 0o4640, self.owner)
    }

    fn read(&self, path: &str) -> std::io::Result<Vec<u8>> {
        beneath::read(&self.task_dir(), path, 3)
    }
}

#[test]
fn a_link_is_followed_only_within_the_task_s_directories() {
    let site = Site::new();
    symlink("../../alloc/data", site.path("local/shared")).unwrap();
    symlink("shared/a/b", site.path("local/file")).unwrap();
    site.write("local/shared/a/b").unwrap();
    assert_eq!((site.mode("../alloc/data/a"), site.mode("../alloc/data/a/b")), (0o755, 0o640));
    assert_eq!(site.read("local/file").unwrap(), b"abc");
    assert_eq!(site.read("local/none/a").unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(beneath::read(&site.task_dir(), "local/file", 2).unwrap_err().kind(), ErrorKind::FileTooLarge);

    let server = Server::of("abc");
    for (target, words) in [
        (site.path("../../outside"), "leads outside"),
        ("../../../outside".into(), "leads outside"),
        ("../../other".into(), "leads outside"),
        ("../..".into(), "leads outside"),
        ("link".into(), "more than 16 links"),
    ] {
        symlink(target, site.path("local/link")).unwrap();
        assert!(site.write("local/link/a").unwrap_err().to_string().contains(words));
        assert!(site.read("local/link/a").unwrap_err().to_string().contains(words));
        assert_permanent(site.fetch(&server.url("/a"), json!({"RelativeDest": "local/link"})), words);
        fs::remove_file(site.path("local/link")).unwrap();
    }
}

#[test]
fn a_link_or_a_fifo_in_a_file_s_place_is_not_read_and_is_replaced() {
    let site = Site::new();
    fs::write(site.path("../other/own"), "own").unwrap();
    symlink("../../other/own", site.path("local/link")).unwrap();
    assert!(Command::new("mkfifo").arg(site.path("local/fifo")).status().unwrap().success());
    for path in ["local/link", "local/fifo"] {
        assert!(site.read(path).is_err() && site.write(&format!("{path}/a")).is_err());
        site.write(path).unwrap();
        assert_eq!(site.read(path).unwrap(), b"abc");
        (0..2).for_each(|_| beneath::remove(&site.task_dir(), path).unwrap());
        assert!(!site.path(path).exists());
    }
    assert_eq!(site.text("../other/own"), "own");
    assert!(site.write("local").is_err());
    assert_eq!(site.names("."), ["local"]);
}

#[test]
fn a_directory_that_keeps_turning_into_a_link_leads_nowhere_else() {
    let site = Site::new();
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| (0..).filter(|_| site.write("local/d/a").is_ok()).nth(300));
        while !writer.is_finished() {
            let _ = fs::rename(site.path("local/d"), site.path("local/aside"));
            let _ = symlink("../../../outside", site.path("local/d"));
            let _ = fs::remove_dir_all(site.path("local/aside"));
            let _ = fs::remove_file(site.path("local/d"));
        }
    });
    assert_eq!(site.names("../../outside"), [""; 0]);
}
