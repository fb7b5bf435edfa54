//! Every block and attribute of a job, with its names in HCL and JSON and its type.
//!
//! Both syntaxes are read, and JSON is printed, from these tables.

mod connect;
mod kept;
#[cfg(test)]
mod tests;

use Kind::*;
use connect::CONNECT;
pub(super) use kept::*;

/// The type of a field. Those that start with `Opt`, and all collections, print as null when they
/// are not written; for the others, not written and zero are the same.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Text,
    OptText,
    Int,
    OptInt,
    /// A whole number, or a percentage as text.
    Amount,
    Flag,
    OptFlag,
    /// A duration in nanoseconds.
    Time,
    OptTime,
    Texts,
    Ints,
    /// Text by name, written as a block or an attribute.
    TextMap,
    /// Lists of text by name.
    TextsMap,
    /// Anything by name, such as a driver's settings.
    Free,
    /// What a Nomad server adds to a job. It is read, and no part of the job.
    Server,
    /// The same, but never printed: tokens, and the fields of other Nomad versions.
    Ignored,
    One(&'static Shape),
    Many(&'static Shape),
    /// Labelled blocks, which JSON holds in an object by label.
    Keyed(&'static Shape),
}

/// One attribute or nested block. A name is empty in a syntax that lacks the field.
pub(super) struct Field {
    pub(super) json: &'static str,
    #[cfg_attr(not(any(test, feature = "hcl")), expect(dead_code))]
    pub(super) hcl: &'static str,
    pub(super) kind: Kind,
}

impl Field {
    /// A field that only HCL has is held under a lower-case name until it is rewritten.
    pub(super) fn in_json(&self) -> bool {
        self.json.starts_with(char::is_uppercase)
    }
}

/// One type of block.
pub(super) struct Shape {
    /// The name of its static, to match on.
    pub(super) name: &'static str,
    /// The field that the block's label fills; empty if it takes none.
    pub(super) label: &'static str,
    pub(super) fields: &'static [Field],
}

impl Shape {
    /// Whether the field is printed when it was not written. Those that Nomad lacks are not, and
    /// the one that Nomad itself leaves out.
    pub(super) fn always_prints(&self, field: &str) -> bool {
        !matches!(
            (self.name, field),
            ("STEP" | "ANALYSIS" | "WAVE", _)
                | ("UPDATE", "MaxParallelPercent" | "CanaryPercent" | "MaxSurge" | "MaxSurgePercent")
                | ("UPDATE", "Steps" | "Wave" | "After")
                | ("DEVICE", "Share")
                | (_, "CSIPluginConfig" | "DispatchedWith")
        )
    }
}

/// Defines shapes: `NAME[LabelField] { JsonName = hcl_name: Kind, JsonOnly: Kind }`.
macro_rules! shapes {
    ($($name:ident $([$label:ident])? { $($json:ident $(= $hcl:ident)?: $kind:expr,)* })*) => {$(
        pub(in crate::jobspec) static $name: Shape = Shape {
            name: stringify!($name),
            label: concat!($(stringify!($label))?),
            fields: &[$(Field { json: stringify!($json), hcl: concat!($(stringify!($hcl))?), kind: $kind }),*],
        };
    )*};
}
use shapes;

shapes! {
    REQUEST {
        Job: One(&JOB), Submission: Ignored, EnforceIndex: Ignored, JobModifyIndex: Ignored,
        PolicyOverride: Ignored, PreserveCounts: Ignored, PreserveResources: Ignored, EvalPriority: Ignored,
        Diff: Ignored, Region: Ignored, Namespace: Ignored, SecretID: Ignored,
    }
    JOB[label] {
        Region = region: OptText, Namespace = namespace: OptText, ID = id: OptText, Name = name: OptText,
        Type = type: OptText, Priority = priority: OptInt, AllAtOnce = all_at_once: OptFlag,
        Datacenters = datacenters: Texts, NodePool = node_pool: OptText,
        Constraints = constraint: Many(&CONSTRAINT), Affinities = affinity: Many(&AFFINITY),
        TaskGroups = group: Many(&GROUP), Update = update: One(&UPDATE),
        Multiregion = multiregion: One(&MULTIREGION), Spreads = spread: Many(&SPREAD),
        Periodic = periodic: One(&PERIODIC), ParameterizedJob = parameterized: One(&PARAMETERIZED),
        Reschedule = reschedule: One(&RESCHEDULE), Migrate = migrate: One(&MIGRATE), Meta = meta: TextMap,
        UI = ui: One(&UI), Stop: OptFlag, ParentID: Server, Dispatched: Flag, DispatchedWith: Free,
        DispatchIdempotencyToken: Server,
        Payload = payload: OptText, ConsulNamespace: OptText, VaultNamespace: OptText, NomadTokenID: Server,
        Status: Server, StatusDescription: Server, Stable: Server, Version: Server, SubmitTime: Server,
        CreateIndex: Server, ModifyIndex: Server, JobModifyIndex: Server, VersionTag: Server,
        ConsulToken: Ignored, VaultToken: Ignored,
        tasks = task: Many(&TASK), vault = vault: One(&VAULT), secrets = secret: Many(&SECRET),
    }
    GROUP[Name] {
        Name: OptText, Count = count: OptInt, Constraints = constraint: Many(&CONSTRAINT),
        Affinities = affinity: Many(&AFFINITY), Tasks = task: Many(&TASK), Spreads = spread: Many(&SPREAD),
        Volumes = volume: Keyed(&VOLUME), RestartPolicy = restart: One(&RESTART),
        Disconnect = disconnect: One(&DISCONNECT), ReschedulePolicy = reschedule: One(&RESCHEDULE),
        EphemeralDisk = ephemeral_disk: One(&EPHEMERAL_DISK), Update = update: One(&UPDATE),
        Migrate = migrate: One(&MIGRATE), Networks = network: Many(&NETWORK), Meta = meta: TextMap,
        Services = service: Many(&SERVICE), ShutdownDelay = shutdown_delay: OptTime,
        StopAfterClientDisconnect = stop_after_client_disconnect: OptTime,
        MaxClientDisconnect = max_client_disconnect: OptTime, Scaling = scaling: One(&GROUP_SCALING),
        Consul = consul: One(&CONSUL), PreventRescheduleOnLost = prevent_reschedule_on_lost: OptFlag,
        vault = vault: One(&VAULT), secrets = secret: Many(&SECRET),
    }
    TASK[Name] {
        Name: Text, Driver = driver: Text, User = user: Text, Lifecycle = lifecycle: One(&LIFECYCLE),
        Config = config: Free, Constraints = constraint: Many(&CONSTRAINT),
        Affinities = affinity: Many(&AFFINITY), Env = env: TextMap, Services = service: Many(&SERVICE),
        Resources = resources: One(&RESOURCES), RestartPolicy = restart: One(&RESTART), Meta = meta: TextMap,
        KillTimeout = kill_timeout: OptTime, LogConfig = logs: One(&LOGS),
        Artifacts = artifact: Many(&ARTIFACT), Vault = vault: One(&VAULT), Consul = consul: One(&CONSUL),
        Templates = template: Many(&TEMPLATE), DispatchPayload = dispatch_payload: One(&DISPATCH_PAYLOAD),
        VolumeMounts = volume_mount: Many(&VOLUME_MOUNT), CSIPluginConfig = csi_plugin: One(&CSI_PLUGIN),
        Leader = leader: Flag, ShutdownDelay = shutdown_delay: Time, KillSignal = kill_signal: Text,
        Kind = kind: Text, ScalingPolicies = scaling: Many(&TASK_SCALING), Secrets = secret: Many(&SECRET),
        Identity: One(&IDENTITY), Identities = identity: Many(&IDENTITY), Actions = action: Many(&ACTION),
        Schedule = schedule: One(&SCHEDULE),
    }
    UPDATE {
        Stagger = stagger: OptTime, MaxParallel = max_parallel: Amount, HealthCheck = health_check: OptText,
        MinHealthyTime = min_healthy_time: OptTime, HealthyDeadline = healthy_deadline: OptTime,
        ProgressDeadline = progress_deadline: OptTime, Canary = canary: Amount,
        AutoRevert = auto_revert: OptFlag, AutoPromote = auto_promote: OptFlag,
        MaxParallelPercent: OptInt, CanaryPercent: OptInt, MaxSurge = max_surge: Amount, MaxSurgePercent: OptInt,
        Steps = step: Many(&STEP), Wave = wave: One(&WAVE), After = after: Texts,
    }
    STEP {
        Percent = percent: Amount, Bake = bake: OptTime, Analysis = analysis: One(&ANALYSIS),
        Approval = approval: Flag,
    }
    ANALYSIS[Name] {
        Name: OptText, Args = args: TextMap, Interval = interval: OptTime, Timeout = timeout: OptTime,
        Passes = passes: OptInt, MaxFailures = max_failures: OptInt, MaxErrors = max_errors: OptInt,
    }
    WAVE { Attribute = attribute: OptText, Order = order: Texts, Bake = bake: OptTime, }
    MIGRATE {
        MaxParallel = max_parallel: OptInt, HealthCheck = health_check: OptText,
        MinHealthyTime = min_healthy_time: OptTime, HealthyDeadline = healthy_deadline: OptTime,
    }
    RESTART {
        Interval = interval: OptTime, Attempts = attempts: OptInt, Delay = delay: OptTime, Mode = mode: OptText,
        RenderTemplates = render_templates: OptFlag,
    }
    RESCHEDULE {
        Attempts = attempts: OptInt, Interval = interval: OptTime, Delay = delay: OptTime,
        DelayFunction = delay_function: OptText, MaxDelay = max_delay: OptTime, Unlimited = unlimited: OptFlag,
    }
    EPHEMERAL_DISK { Sticky = sticky: OptFlag, Migrate = migrate: OptFlag, SizeMB = size: OptInt, }
    LIFECYCLE { Hook = hook: Text, Sidecar = sidecar: Flag, }
    RESOURCES {
        CPU = cpu: OptInt, Cores = cores: OptInt, MemoryMB = memory: OptInt, MemoryMaxMB = memory_max: OptInt,
        DiskMB = disk: OptInt, Networks = network: Many(&NETWORK), Devices = device: Many(&DEVICE),
        NUMA = numa: One(&NUMA), SecretsMB = secrets: OptInt, IOPS = iops: OptInt,
    }
    NETWORK {
        Mode = mode: Text, Device = device: Text, CIDR = cidr: Text, IP = ip: Text, DNS = dns: One(&DNS),
        ReservedPorts = reserved_ports: Many(&PORT), DynamicPorts = port: Many(&PORT),
        Hostname = hostname: Text, MBits = mbits: OptInt, CNI = cni: One(&CNI),
    }
    PORT[Label] {
        Label: Text, Value = static: Int, To = to: Int, HostNetwork = host_network: Text,
        IgnoreCollision = ignore_collision: Flag,
    }
    SERVICE {
        Name = name: Text, Tags = tags: Texts, CanaryTags = canary_tags: Texts,
        EnableTagOverride = enable_tag_override: Flag, PortLabel = port: Text, AddressMode = address_mode: Text,
        Address = address: Text, Checks = check: Many(&CHECK), CheckRestart = check_restart: One(&CHECK_RESTART),
        Connect = connect: One(&CONNECT), Meta = meta: TextMap, CanaryMeta = canary_meta: TextMap,
        TaggedAddresses = tagged_addresses: TextMap, TaskName = task: Text, OnUpdate = on_update: Text,
        Identity = identity: One(&IDENTITY), Weights = weights: One(&WEIGHTS), Provider = provider: Text,
        Cluster = cluster: Text, Kind = kind: Text, Id: Ignored,
    }
    CHECK {
        Name = name: Text, Type = type: Text, Command = command: Text, Args = args: Texts, Path = path: Text,
        Protocol = protocol: Text, PortLabel = port: Text, Expose = expose: Flag,
        AddressMode = address_mode: Text, Advertise = advertise: Text, Interval = interval: Time,
        Timeout = timeout: Time, InitialStatus = initial_status: Text, Notes = notes: Text,
        TLSServerName = tls_server_name: Text, TLSSkipVerify = tls_skip_verify: Flag, Header = header: TextsMap,
        Method = method: Text, CheckRestart = check_restart: One(&CHECK_RESTART),
        GRPCService = grpc_service: Text, GRPCUseTLS = grpc_use_tls: Flag, TaskName = task: Text,
        SuccessBeforePassing = success_before_passing: Int,
        FailuresBeforeCritical = failures_before_critical: Int,
        FailuresBeforeWarning = failures_before_warning: Int, Body = body: Text, OnUpdate = on_update: Text,
        Id: Ignored,
    }
    CONSTRAINT {
        LTarget = attribute: Text, RTarget = value: Text, Operand = operator: Text,
        version = version: Text, semver = semver: Text, regexp = regexp: Text, set_contains = set_contains: Text,
        set_contains_all = set_contains_all: Text, set_contains_any = set_contains_any: Text,
        distinct_hosts = distinct_hosts: Flag, distinct_property = distinct_property: Text,
    }
    AFFINITY {
        LTarget = attribute: Text, RTarget = value: Text, Operand = operator: Text, Weight = weight: OptInt,
        version = version: Text, semver = semver: Text, regexp = regexp: Text, set_contains = set_contains: Text,
        set_contains_all = set_contains_all: Text, set_contains_any = set_contains_any: Text,
    }
    SPREAD { Attribute = attribute: Text, Weight = weight: OptInt, SpreadTarget = target: Many(&TARGET), }
    TARGET[Value] { Value = value: Text, Percent = percent: Int, }
}
