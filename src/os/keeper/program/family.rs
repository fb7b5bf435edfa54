//! The processes that descend from the keeper. It adopts their orphans, so none can get away.

use std::fs;
use std::path::Path;

use super::sys;

/// Signals each of them once. The group of `leader` gets it in one step, which misses no new child.
pub(super) fn signal_all(leader: Option<i32>, signal: i32) {
    let all = descendants(std::process::id() as i32);
    if let Some(leader) = leader {
        sys::signal(-leader, signal);
    }
    for pid in all.into_iter().filter(|&pid| Some(sys::group_of(pid)) != leader) {
        sys::signal(pid, signal);
    }
}

/// Each comes after its parent.
pub(super) fn descendants(ancestor: i32) -> Vec<i32> {
    // Only a kernel without `CONFIG_PROC_CHILDREN` needs a look at every process.
    let parents = (!Path::new("/proc/thread-self/children").exists()).then(|| {
        Vec::from_iter(numbers_in("/proc").filter_map(|pid| Some((pid, stat_field(pid, 4)? as i32))))
    });
    let (mut all, mut next) = (vec![ancestor], 0);
    while let Some(&pid) = all.get(next) {
        match &parents {
            Some(parents) => all.extend(parents.iter().filter(|it| it.1 == pid).map(|it| it.0)),
            None => all.extend(children(pid)),
        }
        next += 1;
    }
    all.split_off(1)
}

fn children(pid: i32) -> Vec<i32> {
    let mut children = Vec::new();
    for thread in numbers_in(&format!("/proc/{pid}/task")) {
        let list = fs::read_to_string(format!("/proc/{pid}/task/{thread}/children")).unwrap_or_default();
        children.extend(list.split_whitespace().filter_map(|child| child.parse::<i32>().ok()));
    }
    children
}

/// When it started, in clock ticks since the boot.
pub(super) fn start_time(pid: i32) -> Option<u64> {
    stat_field(pid, 22)
}

/// Fields count from one. The second is a name in parentheses, which may hold anything.
fn stat_field(pid: i32, number: usize) -> Option<u64> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    String::from_utf8_lossy(&stat).rsplit_once(')')?.1.split_whitespace().nth(number - 3)?.parse().ok()
}

fn numbers_in(directory: &str) -> impl Iterator<Item = i32> + use<> {
    let entries = fs::read_dir(directory).into_iter().flatten();
    entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}
