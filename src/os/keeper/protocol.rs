//! What a host and a keeper tell each other. Both are built with this file.
//!
//! A keeper outlives its host's release, so [`Request`], [`State`] and [`ContainerEnd`] must stay as they are.

use std::io;

/// The signal whose value is a [`Request`]. It is a real-time signal in every C library, so it is queued.
pub(crate) const REQUEST_SIGNAL: i32 = 40;
/// The keeper's answer to an order whose program runs. Any other says why it does not: it is a number of the
/// system's, or a text.
pub(crate) const STARTED: &str = "started";
/// Among [`Order::capabilities`], excuses those that the host itself lacks.
pub(crate) const ANY_CAPABILITY: u64 = 1 << 63;

/// The answer that stands for `error`.
#[allow(dead_code, reason = "only the keeper calls it")]
pub(crate) fn encode_failure(error: &io::Error) -> String {
    error.raw_os_error().map_or_else(|| error.to_string(), |number| number.to_string())
}

pub(crate) fn decode_failure(answer: &str) -> io::Error {
    answer.parse().map_or_else(|_| io::Error::other(answer), io::Error::from_raw_os_error)
}

/// What a keeper is to run.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Order {
    /// Where the program may be. The first that can be executed is.
    pub(crate) paths: Vec<String>,
    pub(crate) arguments: Vec<String>,
    /// The whole environment, as `NAME=value`.
    pub(crate) environment: Vec<String>,
    pub(crate) directory: String,
    /// A program under this directory is made executable if it is not.
    pub(crate) own_directory: Option<String>,
    /// Whether `/bin/sh` runs a file that the kernel cannot.
    pub(crate) may_lack_interpreter: bool,
    /// Its user id, its group id and its other groups; empty for the keeper's own.
    pub(crate) ids: Vec<u32>,
    pub(crate) oom_score_adj: Option<u32>,
    /// What the names of its log files start with. Without it, the output is discarded.
    pub(crate) log_name: Option<String>,
    /// How many files each output keeps. With none, the output is discarded.
    pub(crate) log_files: u32,
    pub(crate) log_file_mib: u32,
    /// The command that makes its sandbox, which lasts while the command's last process copies its input.
    pub(crate) new_sandbox: Vec<String>,
    /// Or the process that holds the sandbox which it joins.
    pub(crate) sandbox: Option<i32>,
    /// The capabilities that it has in a sandbox, one bit each.
    pub(crate) capabilities: u64,
    /// The id of a container that has been started. The keeper then runs nothing, and stands for that.
    pub(crate) container: Option<String>,
    pub(crate) engine_socket: String,
    /// The file in which it notes the [`ContainerEnd`], and how much of the output it has copied.
    pub(crate) container_progress: String,
    pub(crate) container_has_terminal: bool,
    /// The request for a script in the container, for which it stands instead.
    pub(crate) container_script: Option<String>,
}

impl Order {
    /// None if some text holds a NUL byte.
    #[allow(dead_code, reason = "only the host calls it")]
    pub(crate) fn encode(&self) -> Option<String> {
        fn texts<T: ToString>(values: impl IntoIterator<Item = T>) -> Vec<String> {
            values.into_iter().map(|value| value.to_string()).collect()
        }
        let fields = [
            ("path", texts(&self.paths)),
            ("argument", texts(&self.arguments)),
            ("variable", texts(&self.environment)),
            ("directory", texts([&self.directory])),
            ("own_directory", texts(&self.own_directory)),
            ("may_lack_interpreter", texts([self.may_lack_interpreter])),
            ("id", texts(&self.ids)),
            ("oom_score_adj", texts(self.oom_score_adj)),
            ("log_name", texts(&self.log_name)),
            ("log_files", texts([self.log_files])),
            ("log_file_mib", texts([self.log_file_mib])),
            ("new_sandbox", texts(&self.new_sandbox)),
            ("sandbox", texts(self.sandbox)),
            ("capabilities", texts([self.capabilities])),
            ("container", texts(&self.container)),
            ("engine_socket", texts([&self.engine_socket])),
            ("container_progress", texts([&self.container_progress])),
            ("container_has_terminal", texts([self.container_has_terminal])),
            ("container_script", texts(&self.container_script)),
            ("end", texts([""])),
        ];
        let entries = fields.iter().flat_map(|(key, values)| values.iter().map(move |value| (key, value)));
        entries.map(|(key, value)| (!value.contains('\0')).then(|| format!("{key}={value}\0"))).collect()
    }

    /// None if it was cut short.
    #[allow(dead_code, reason = "only the keeper calls it")]
    pub(crate) fn decode(text: &str) -> Option<Self> {
        let mut order = Self::default();
        for entry in text.strip_suffix("\0end=\0")?.split('\0') {
            let (key, value) = entry.split_once('=')?;
            match key {
                "path" => order.paths.push(value.into()),
                "argument" => order.arguments.push(value.into()),
                "variable" => order.environment.push(value.into()),
                "directory" => order.directory = value.into(),
                "own_directory" => order.own_directory = Some(value.into()),
                "may_lack_interpreter" => order.may_lack_interpreter = value.parse().ok()?,
                "id" => order.ids.push(value.parse().ok()?),
                "oom_score_adj" => order.oom_score_adj = Some(value.parse().ok()?),
                "log_name" => order.log_name = Some(value.into()),
                "log_files" => order.log_files = value.parse().ok()?,
                "log_file_mib" => order.log_file_mib = value.parse().ok()?,
                "new_sandbox" => order.new_sandbox.push(value.into()),
                "sandbox" => order.sandbox = Some(value.parse().ok()?),
                "capabilities" => order.capabilities = value.parse().ok()?,
                "container" => order.container = Some(value.into()),
                "engine_socket" => order.engine_socket = value.into(),
                "container_progress" => order.container_progress = value.into(),
                "container_has_terminal" => order.container_has_terminal = value.parse().ok()?,
                "container_script" => order.container_script = Some(value.into()),
                _ => return None,
            }
        }
        Some(order)
    }
}

/// What any host may ask of a keeper whose program runs.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Request {
    /// Sends this signal to every process. Those that outlast the first may then go on until `SIGKILL`.
    Stop(u32),
    /// Sends it to the first process alone.
    Signal(u32),
    LogFiles(u32),
    LogFileMib(u32),
}

impl Request {
    const VALUE_BITS: u32 = 24;
    const MAX_VALUE: u32 = (1 << Self::VALUE_BITS) - 1;

    #[allow(dead_code, reason = "only the host calls it")]
    pub(crate) fn encode(self) -> u32 {
        let (kind, value) = match self {
            Self::Stop(value) => (1, value),
            Self::Signal(value) => (2, value),
            Self::LogFiles(value) => (3, value),
            Self::LogFileMib(value) => (4, value),
        };
        kind << Self::VALUE_BITS | value.min(Self::MAX_VALUE)
    }

    #[allow(dead_code, reason = "only the keeper calls it")]
    pub(crate) fn decode(bits: u32) -> Option<Self> {
        let kinds = [Self::Stop, Self::Signal, Self::LogFiles, Self::LogFileMib];
        let kind = kinds.get((bits >> Self::VALUE_BITS).checked_sub(1)? as usize)?;
        Some(kind(bits & Self::MAX_VALUE))
    }
}

/// What a keeper has last written to its file.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum State {
    /// The host went away before it gave the order.
    Abandoned,
    /// The program's first process and when that started, and the process that holds its sandbox, or zero.
    Running { pid: i32, started: u64, sandbox: i32 },
    /// Nothing runs any more, and the first process had this status from `wait`.
    Ended(i32),
}

impl State {
    /// The file has this size from the start, so that a full disk loses nothing.
    pub(crate) const BYTES: usize = 80;

    #[allow(dead_code, reason = "only the keeper calls it")]
    pub(crate) fn encode(self, keeper: u32) -> String {
        let text = match self {
            Self::Abandoned => format!("{keeper} abandoned"),
            Self::Running { pid, started, sandbox } => format!("{keeper} running {pid} {started} {sandbox}"),
            Self::Ended(status) => format!("{keeper} ended {status}"),
        };
        format!("{text:0$}", Self::BYTES)
    }

    /// None unless `keeper` wrote it.
    #[allow(dead_code, reason = "only the host calls it")]
    pub(crate) fn decode(text: &str, keeper: i32) -> Option<Self> {
        match Vec::from_iter(text.strip_prefix(&format!("{keeper} "))?.split_whitespace())[..] {
            ["abandoned"] => Some(Self::Abandoned),
            ["running", pid, started, sandbox] => Some(Self::Running {
                pid: pid.parse().ok()?,
                started: started.parse().ok()?,
                sandbox: sandbox.parse().ok()?,
            }),
            ["ended", status] => status.parse().ok().map(Self::Ended),
            _ => None,
        }
    }
}

/// How a container has ended, as its engine has told its keeper.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum ContainerEnd {
    Exited(i32),
    OutOfMemory(i32),
    /// The engine no longer knows of its run.
    Gone,
}

impl ContainerEnd {
    /// What it takes up at the start of its file.
    pub(crate) const BYTES: usize = 32;

    #[allow(dead_code, reason = "only the keeper calls it")]
    pub(crate) fn encode(self) -> String {
        match self {
            Self::Exited(code) => format!("exited {code}"),
            Self::OutOfMemory(code) => format!("out-of-memory {code}"),
            Self::Gone => "gone".into(),
        }
    }

    #[allow(dead_code, reason = "only the host calls it")]
    pub(crate) fn decode(file: &str) -> Option<Self> {
        match Vec::from_iter(file.get(..Self::BYTES)?.split_whitespace())[..] {
            ["exited", code] => code.parse().ok().map(Self::Exited),
            ["out-of-memory", code] => code.parse().ok().map(Self::OutOfMemory),
            ["gone"] => Some(Self::Gone),
            _ => None,
        }
    }
}
