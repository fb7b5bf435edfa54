//! What a task of the driver `exec` sees, as a command for bubblewrap.
//!
//! The task's directory is its `/`. Bubblewrap follows links when it mounts, so every mount point is made
//! here first, while nothing runs that could replace it.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::driver::Config;
use super::layout::{self, AllocationDir};
use crate::model::Assignment;
use crate::model::job::{Task, VolumeMount};
use crate::os::beneath::Directory;
use crate::os::keeper::protocol::Order;
use crate::os::keeper::{Keeper, Launch};

/// The host's directories that a task may read.
const SYSTEM: [&str; 7] = ["bin", "etc", "lib", "lib32", "lib64", "sbin", "usr"];
/// Where they are too, for a task that has files of its own in one of them.
const HOST_COPY: &str = ".system";
const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// What every sandbox has, after its root. Root needs no capability to write the kernel's settings.
const COMMON: &str = "--cap-drop ALL --chdir / --proc /proc --ro-bind /proc/sys /proc/sys \
                      --ro-bind-try /proc/sysrq-trigger /proc/sysrq-trigger --dev /dev --perms 1777 --tmpfs /dev/shm";
/// What holds a sandbox open.
const HOLDER: [&str; 2] = ["--", "/bin/cat"];

/// Whether every sandbox has this file of the host.
pub(super) fn shows(path: &Path) -> bool {
    SYSTEM.iter().any(|it| path.starts_with(Path::new("/").join(it)))
}

/// Finds `bwrap`, and runs a program with it as a task would.
pub(super) fn find_bubblewrap(keeper: &Keeper) -> io::Result<String> {
    let search = format!("{}:{SYSTEM_PATH}", std::env::var("PATH").unwrap_or_default());
    let mut paths = search.split(':').filter(|it| it.starts_with('/')).map(|it| format!("{it}/bwrap"));
    let missing = || io::Error::other("bubblewrap's program, bwrap, is not on the host's PATH");
    let path = paths.find(|path| Path::new(path).is_file()).ok_or_else(missing)?;
    let options = "--unshare-pid --unshare-ipc --ro-bind / /".split(' ').chain(COMMON.split(' '));
    let order = Order {
        paths: vec!["/bin/cat".into()],
        directory: "/".into(),
        new_sandbox: [path.as_str()].into_iter().chain(options).chain(HOLDER).map(String::from).collect(),
        ..Order::default()
    };
    let launch = Launch { state: None, logs: None, patience: Duration::from_secs(60) };
    match keeper.start(&order, launch, |_| Ok(())) {
        Ok(process) => process.wait(),
        Err(error) if error.raw_os_error().is_some() => return Err(error),
        Err(error) => return Err(io::Error::other(format!("{path} does not work here: {error}"))),
    }
    Ok(path)
}

/// A host volume, where a task sees it.
#[derive(Clone, PartialEq)]
pub(super) struct Mount {
    source: String,
    /// From the sandbox's root.
    pub(super) destination: String,
    is_read_only: bool,
}

/// Where a clean path from the task's directory is in its sandbox, from the root of that.
pub(super) fn inside(path: &str) -> &str {
    path.strip_prefix("../").unwrap_or(path)
}

/// Why no volume can be at `destination`, in a group of `tasks` tasks and beside the mounts `others`.
pub(super) fn refusal_of_destination<'a>(
    destination: &str,
    tasks: usize,
    mut others: impl Iterator<Item = &'a str>,
) -> Option<&'static str> {
    let path = Path::new(destination);
    if matches!(destination, "" | "alloc")
        || ["dev", "proc", "sys", HOST_COPY].iter().any(|it| path.starts_with(it))
    {
        Some("a volume cannot be mounted at / or /alloc, nor under /dev, /proc or /sys")
    } else if path.starts_with("alloc") && tasks > 1 {
        Some("a volume cannot be mounted under /alloc, where another task could redirect it")
    } else if others.any(|other| path.starts_with(other) || Path::new(other).starts_with(path)) {
        Some("a volume cannot be mounted in another")
    } else {
        None
    }
}

/// Where the machine has the volume that `mount` names, and whether the task may only read it.
pub(super) fn offered(assignment: &Assignment, mount: &VolumeMount) -> Result<(String, bool), String> {
    let request = assignment.group().volumes().remove(&mount.volume);
    let request = request.ok_or_else(|| format!("the group has no volume {:?}", mount.volume))?;
    let offered = assignment.profile.volumes.get(&request.source).filter(|it| it.path.starts_with('/'));
    let offered = offered
        .ok_or_else(|| format!("its machine has no absolute path for the volume {:?}", request.source))?;
    Ok((offered.path.clone(), mount.read_only || !request.is_written() || offered.read_only))
}

/// The task's mounts, on its machine.
pub(super) fn mounts(assignment: &Assignment, task: &Task) -> Result<Vec<Mount>, String> {
    let (group, mut mounts) = (assignment.group(), Vec::<Mount>::new());
    for mount in task.volume_mounts() {
        let (source, is_read_only) = offered(assignment, &mount)?;
        let destination = inside(&assignment.task_path(task, &mount.destination)?).to_owned();
        let others = mounts.iter().map(|it| it.destination.as_str());
        if let Some(why) = refusal_of_destination(&destination, group.tasks.len(), others) {
            return Err(why.into());
        }
        mounts.push(Mount { source, destination, is_read_only });
    }
    Ok(mounts)
}

/// Makes the task's mount points, and gives the command that makes its sandbox.
pub(super) fn prepare(
    bubblewrap: &str,
    dir: &AllocationDir,
    task: &str,
    config: &Config,
    mounts: &[Mount],
) -> io::Result<Vec<String>> {
    let top = Directory::open(&dir.0)?;
    let (own, shared) = (top.child(layout::encode(task).as_ref())?, top.child("alloc".as_ref())?);
    // The holder has no capability to pass a directory that is the task's alone.
    own.as_file().set_permissions(Permissions::from_mode(0o755))?;
    let mut command = Command { words: vec![bubblewrap.into()], root: dir.root() };
    command.add(
        [(config.shares_pids, "--unshare-pid"), (config.shares_ipc, "--unshare-ipc")]
            .into_iter()
            .filter_map(|(is_shared, option)| (!is_shared).then_some(option)),
    );
    command.bind("--bind", &dir.task(task), "");
    command.bind("--bind", &dir.shared(), "alloc");
    for name in ["alloc", "dev", "proc", "sys"] {
        directory(&own, name.as_ref())?;
    }
    for mount in mounts {
        let source = fs::metadata(&mount.source).map_err(|error| {
            io::Error::other(format!("cannot use the volume {:?}: {error}", mount.source))
        })?;
        match mount.destination.strip_prefix("alloc/") {
            Some(rest) => mount_point(&shared, rest, source.is_dir())?,
            None => mount_point(&own, &mount.destination, source.is_dir())?,
        }
    }
    show_system(&mut command, &own, &dir.task(task))?;
    command.add(COMMON.split(' ').chain(["--ro-bind-try", "/sys", "/sys"]));
    for mount in mounts {
        let option = if mount.is_read_only { "--ro-bind" } else { "--bind" };
        command.bind(option, mount.source.as_ref(), &mount.destination);
    }
    command.add(HOLDER);
    Ok(command.words)
}

struct Command<'a> {
    words: Vec<String>,
    /// The provider's.
    root: &'a Path,
}

impl Command<'_> {
    fn add<'a>(&mut self, words: impl IntoIterator<Item = &'a str>) {
        self.words.extend(words.into_iter().map(String::from));
    }

    /// Shows `source`, but never the provider's root if that is under it.
    fn bind(&mut self, option: &str, source: &Path, destination: &str) {
        self.add([option, &source.to_string_lossy(), &format!("/{destination}")]);
        if let Some(rest) = source.canonicalize().ok().and_then(|it| self.root.strip_prefix(it).ok()) {
            self.add(["--tmpfs", &format!("/{destination}/{}", rest.display())]);
        }
    }
}

/// Shows the system's directories, for reading only. The task's own files in them, such as a template's
/// `etc/app.conf`, appear among the host's.
fn show_system(command: &mut Command<'_>, own: &Directory, own_path: &Path) -> io::Result<()> {
    let mut shown =
        Vec::from_iter(SYSTEM.map(|it| Path::new("/").join(it)).into_iter().filter(|it| it.is_dir()));
    let mut needs_copy = false;
    for host in &shown {
        let name = from_root(host);
        let point = directory(own, name.as_ref())?;
        if fs::read_dir(own_path.join(&name))?.next().is_none() {
            command.bind("--ro-bind", host, &name);
        } else {
            link_entries(&point, host)?;
            command.bind("--ro-bind", &own_path.join(&name), &name);
            needs_copy = true;
        }
    }
    // A resolver's file is often a link to one under `/run`.
    let is_hidden = |file: &PathBuf| !shown.iter().any(|it| file.starts_with(it));
    if let Some(file) = fs::canonicalize("/etc/resolv.conf").ok().filter(is_hidden) {
        mount_point(own, &from_root(&file), false)?;
        command.bind("--ro-bind", &file, &from_root(&file));
        shown.push(file);
    }
    if needs_copy {
        directory(own, HOST_COPY.as_ref())?;
        command.add(["--tmpfs", &format!("/{HOST_COPY}")]);
        for host in &shown {
            command.bind("--ro-bind", host, &format!("{HOST_COPY}{}", host.display()));
        }
    }
    Ok(())
}

fn from_root(path: &Path) -> String {
    path.to_string_lossy().trim_start_matches('/').into()
}

/// Gives `own` a link to each entry of the directory `host` that it lacks, and so on where both have a directory.
fn link_entries(own: &Directory, host: &Path) -> io::Result<()> {
    for entry in fs::read_dir(host).into_iter().flatten() {
        let entry = entry?;
        let (name, path) = (entry.file_name(), entry.path());
        let target = Path::new("/").join(HOST_COPY).join(path.strip_prefix("/").unwrap_or(&path));
        match own.create_symlink(&name, target.as_ref()) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                own.child(&name).map_or(Ok(()), |child| link_entries(&child, &path))?;
            }
            result => result?,
        }
    }
    Ok(())
}

/// Makes a directory or a file at `path`, with no link on the way to it.
fn mount_point(top: &Directory, path: &str, is_directory: bool) -> io::Result<()> {
    let (parents, name) = path.rsplit_once('/').unwrap_or((".", path));
    let mut parent = top.child(".".as_ref())?;
    for name in parents.split('/') {
        parent = directory(&parent, name.as_ref())?;
    }
    if is_directory {
        directory(&parent, name.as_ref())?;
    } else if parent.open_file(name.as_ref()).is_err() {
        layout::if_present(parent.remove(name.as_ref()))?;
        parent.create_file(name.as_ref())?;
    }
    Ok(())
}

/// The directory `name`, which replaces whatever else has that name.
fn directory(parent: &Directory, name: &OsStr) -> io::Result<Directory> {
    parent.child(name).or_else(|_| {
        layout::if_present(parent.remove(name))?;
        parent.create_child(name, 0o755)
    })
}
