//! The namespaces that a confined program runs in.
//!
//! Another program makes them, and leaves a process there to hold them. A task and its scripts all join
//! that one, so each is a child of its own keeper, which learns exactly how it ends.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use super::protocol::Order;
use super::{family, sys};

/// Only a mount that hangs takes this long.
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Sandbox {
    holder: i32,
    /// The namespaces that are left for a child to enter, in order.
    namespaces: Vec<File>,
    /// Dropping it closes the holder's input, which ends that.
    _maker: Option<Child>,
}

impl Sandbox {
    /// Makes or finds the order's sandbox, if it has one. Children are from then on among its processes.
    pub(super) fn open(order: &Order) -> io::Result<Option<Self>> {
        let (holder, maker) = match (order.sandbox, order.new_sandbox.split_first()) {
            (Some(holder), _) => (holder, None),
            (None, Some((program, arguments))) => {
                make(program, arguments).map(|(pid, it)| (pid, Some(it)))?
            }
            (None, None) => return Ok(None),
        };
        let namespaces =
            join(holder).map_err(|error| io::Error::other(format!("cannot enter its sandbox: {error}")))?;
        Ok(Some(Self { holder, namespaces, _maker: maker }))
    }

    pub(super) fn holder(&self) -> i32 {
        self.holder
    }

    /// For a child. The keeper itself must go on seeing the host's files.
    pub(super) fn enter(&self) -> io::Result<()> {
        self.namespaces.iter().try_for_each(sys::enter_namespace)
    }
}

/// Gives the holder, once that has shown that it runs.
fn make(program: &str, arguments: &[String]) -> io::Result<(i32, Child)> {
    // They inherit the keeper's blocked signals, so the signal that stops the task leaves them alone.
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut maker = command.spawn()?;
    let (Some(input), Some(output), Some(errors)) = (&mut maker.stdin, &mut maker.stdout, &mut maker.stderr)
    else {
        unreachable!("all three are pipes");
    };
    let _ = input.write_all(b"\n");
    if !sys::wait_readable(&[output.as_fd()], Some(PATIENCE)) {
        return Err(io::Error::other("its sandbox was not ready in time"));
    }
    if output.read(&mut [0])? == 0 {
        let mut said = Vec::new();
        errors.take(1000).read_to_end(&mut said)?;
        let said = String::from_utf8_lossy(&said).trim().replace('\n', "; ");
        return Err(io::Error::other(format!("cannot make a sandbox: {said}")));
    }
    let holder = family::descendants(maker.id() as i32).pop();
    Ok((holder.ok_or_else(|| io::Error::other("its sandbox has ended"))?, maker))
}

/// Enters what a parent must, and gives the rest.
fn join(holder: i32) -> io::Result<Vec<File>> {
    let open = |kind| File::open(format!("/proc/{holder}/ns/{kind}"));
    let foreign = |kind, namespace: File| -> io::Result<Option<File>> {
        let own = fs::metadata(format!("/proc/self/ns/{kind}"))?;
        Ok((own.ino() != namespace.metadata()?.ino()).then_some(namespace))
    };
    let mounts = foreign("mnt", open("mnt")?)?.ok_or_else(|| io::Error::other("it hides nothing"))?;
    let (pids, ipc) = (foreign("pid", open("pid")?)?, foreign("ipc", open("ipc")?)?);
    // A host that is not root has a user namespace that owns the others, and another inside that.
    let mut users = open("user").ok().map(|it| foreign("user", it)).transpose()?.flatten();
    if users.is_some() {
        sys::enter_namespace(&sys::owner_of_namespace(&mounts)?)?;
        users = users.map(|it| foreign("user", it)).transpose()?.flatten();
    }
    pids.iter().try_for_each(sys::enter_namespace)?;
    // A child is visible in the sandbox while it still has the keeper's descriptors.
    sys::forbid_tracing()?;
    Ok([Some(mounts), ipc, users].into_iter().flatten().collect())
}
