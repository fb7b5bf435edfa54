//! The names of Linux capabilities.

const NAMES: &str = "ALL AUDIT_CONTROL AUDIT_READ AUDIT_WRITE BLOCK_SUSPEND BPF CHECKPOINT_RESTORE CHOWN \
    DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID IPC_LOCK IPC_OWNER KILL LEASE LINUX_IMMUTABLE MAC_ADMIN \
    MAC_OVERRIDE MKNOD NET_ADMIN NET_BIND_SERVICE NET_BROADCAST NET_RAW PERFMON SETFCAP SETGID SETPCAP SETUID \
    SYSLOG SYS_ADMIN SYS_BOOT SYS_CHROOT SYS_MODULE SYS_NICE SYS_PACCT SYS_PTRACE SYS_RAWIO SYS_RESOURCE \
    SYS_TIME SYS_TTY_CONFIG WAKE_ALARM";

/// What a container runtime calls the capability that a job calls `name`, if there is one. A kubelet's
/// passes over any other name in silence, even one that starts with `CAP_`.
pub(crate) fn capability(name: &str) -> Option<&'static str> {
    let name = name.to_ascii_uppercase();
    NAMES.split(' ').find(|known| *known == name.strip_prefix("CAP_").unwrap_or(&name))
}
