//! Starting the program's first process.

use std::ffi::CString;
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;

use super::protocol::{Order, decode_failure, encode_failure};
use super::sandbox::Sandbox;
use super::{sys, warden};

/// Gives its pid once it has executed the program, so that no signal can come too early.
pub(super) fn start(order: &Order, streams: [OwnedFd; 3], sandbox: Option<&Sandbox>) -> io::Result<i32> {
    let (mut reader, mut writer) = io::pipe()?;
    let Some(pid) = sys::fork_process()? else {
        let error = prepare(order, &streams, sandbox).err().unwrap_or_else(|| execute(order));
        let _ = writer.write_all(encode_failure(&error).as_bytes());
        sys::exit_child(127);
    };
    drop(writer);
    let mut failure = String::new();
    reader.read_to_string(&mut failure)?;
    if failure.is_empty() {
        return Ok(pid);
    }
    Err(decode_failure(&failure))
}

fn prepare(order: &Order, streams: &[OwnedFd; 3], sandbox: Option<&Sandbox>) -> io::Result<()> {
    let cannot = |what| move |error| io::Error::other(format!("cannot {what}: {error}"));
    sys::lead_session(streams)?;
    if let Some(score) = order.oom_score_adj {
        fs::write("/proc/self/oom_score_adj", score.to_string()).map_err(cannot("set its oom_score_adj"))?;
    }
    let become_user = || sys::become_user(&order.ids);
    match sandbox {
        Some(sandbox) => {
            sandbox.enter().map_err(cannot("enter its sandbox"))?;
            sys::confine(order.capabilities, become_user).map_err(cannot("set its user and capabilities"))?;
        }
        None => become_user().map_err(cannot("become its user"))?,
    }
    std::env::set_current_dir(&order.directory).map_err(|error| match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => {
            io::Error::other("its working directory does not exist")
        }
        _ => cannot("enter its working directory")(error),
    })?;
    if order.sandbox.is_some() {
        warden::fork().map_err(cannot("start under a warden"))?;
    }
    sys::unblock_signals();
    Ok(())
}

/// Returns only if it fails, with the most telling reason.
fn execute(order: &Order) -> io::Error {
    let text = |text: &String| CString::new(text.as_str()).expect("an order's texts hold no NUL");
    let environment = Vec::from_iter(order.environment.iter().map(text));
    let mut reason = io::Error::from_raw_os_error(sys::ENOENT);
    for path in &order.paths {
        // A directory that its user cannot search hides nothing that it could run.
        if fs::metadata(path).is_err() && order.paths.len() > 1 {
            continue;
        }
        let mut arguments = Vec::from_iter([path].into_iter().chain(&order.arguments).map(text));
        let mut error = sys::execute(&arguments, &environment);
        if error.kind() == ErrorKind::PermissionDenied && make_executable(path, order).is_some() {
            error = sys::execute(&arguments, &environment);
        }
        if error.raw_os_error() == Some(sys::ENOEXEC) && order.may_lack_interpreter {
            arguments.insert(0, c"/bin/sh".into());
            error = sys::execute(&arguments, &environment);
        }
        if error.kind() != ErrorKind::PermissionDenied {
            return error;
        }
        reason = error;
    }
    reason
}

/// A script that a template wrote has the mode 0644, unless the job says otherwise.
fn make_executable(path: &str, order: &Order) -> Option<()> {
    let path = fs::canonicalize(path).ok()?;
    let metadata = path.metadata().ok().filter(fs::Metadata::is_file)?;
    let mode = metadata.permissions().mode() & 0o777;
    path.starts_with(order.own_directory.as_ref()?).then_some(())?;
    fs::set_permissions(path, Permissions::from_mode(mode | (mode & 0o444) >> 2)).ok()
}
