//! Where a task's directories are in its pod.

/// The volume, and the path in it, of a [clean](crate::model::task_path::clean) path of the task that runs in
/// `container`. What is in none of the three directories that the task sees lies beside its `local`.
pub(crate) fn place(container: &str, path: &str) -> (&'static str, String) {
    let (first, rest) = path.split_once('/').unwrap_or((path, ""));
    let (volume, inside) = match first {
        ".." => ("alloc", rest.split_once('/').unwrap_or_default().1.into()),
        "local" => ("local", format!("{container}/{rest}")),
        "secrets" => ("secrets", format!("{container}/{rest}")),
        _ => ("local", format!("{container}.task/{path}")),
    };
    (volume, inside.trim_end_matches('/').into())
}
