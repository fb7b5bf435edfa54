//! The fields of the blocks that a job keeps as data. [`crate::model::job::kept`] says what each block means.

use super::Kind::*;
use super::{AFFINITY, CONSTRAINT, Field, Shape, shapes};

shapes! {
    MULTIREGION { Strategy = strategy: One(&STRATEGY), Regions = region: Many(&REGION), }
    STRATEGY { MaxParallel = max_parallel: OptInt, OnFailure = on_failure: OptText, }
    REGION[Name] {
        Name: Text, Count = count: OptInt, Datacenters = datacenters: Texts, NodePool = node_pool: Text,
        Meta = meta: TextMap,
    }
    PERIODIC {
        Enabled = enabled: OptFlag, Spec = cron: OptText, Specs = crons: Texts, SpecType: OptText,
        ProhibitOverlap = prohibit_overlap: OptFlag, TimeZone = time_zone: OptText,
    }
    PARAMETERIZED {
        Payload = payload: Text, MetaRequired = meta_required: Texts, MetaOptional = meta_optional: Texts,
    }
    UI { Description = description: Text, Links = link: Many(&LINK), }
    LINK { Label = label: Text, URL = url: Text, }
    VOLUME[Name] {
        Name: Text, Type = type: Text, Source = source: Text, ReadOnly = read_only: Flag, Sticky = sticky: Flag,
        AccessMode = access_mode: Text, AttachmentMode = attachment_mode: Text,
        MountOptions = mount_options: One(&MOUNT_OPTIONS), PerAlloc = per_alloc: Flag,
    }
    MOUNT_OPTIONS { FSType = fs_type: Text, MountFlags = mount_flags: Texts, }
    VOLUME_MOUNT {
        Volume = volume: OptText, Destination = destination: OptText, ReadOnly = read_only: OptFlag,
        PropagationMode = propagation_mode: OptText, SELinuxLabel = selinux_label: OptText,
    }
    DISCONNECT {
        LostAfter = lost_after: OptTime, StopOnClientAfter = stop_on_client_after: OptTime,
        Replace = replace: OptFlag, Reconcile = reconcile: OptText,
    }
    GROUP_SCALING {
        Min = min: OptInt, Max = max: OptInt, Policy = policy: Free, Enabled = enabled: OptFlag,
        Type = type: Text, ID: Server, Namespace: Server, Target: Server, CreateIndex: Server,
        ModifyIndex: Server,
    }
    TASK_SCALING[label] {
        Min = min: OptInt, Max = max: OptInt, Policy = policy: Free, Enabled = enabled: OptFlag,
        Type = type: Text, ID: Server, Namespace: Server, Target: Server, CreateIndex: Server,
        ModifyIndex: Server,
    }
    CONSUL { Namespace = namespace: Text, Cluster = cluster: Text, Partition = partition: Text, }
    VAULT {
        Policies = policies: Texts, Role = role: Text, Namespace = namespace: OptText, Cluster = cluster: Text,
        Env = env: OptFlag, DisableFile = disable_file: OptFlag, ChangeMode = change_mode: OptText,
        ChangeSignal = change_signal: OptText, AllowTokenExpiration = allow_token_expiration: OptFlag,
    }
    SECRET[Name] {
        Name: Text, Provider = provider: Text, Path = path: Text, Config = config: Free, Env = env: TextMap,
    }
    IDENTITY {
        Name = name: Text, Audience = aud: Texts, ChangeMode = change_mode: Text,
        ChangeSignal = change_signal: Text, Env = env: Flag, File = file: Flag, Filepath = filepath: Text,
        ServiceName = service_name: Text, TTL = ttl: Time,
    }
    LOGS {
        MaxFiles = max_files: OptInt, MaxFileSizeMB = max_file_size: OptInt, Enabled = enabled: OptFlag,
        Disabled = disabled: OptFlag,
    }
    ARTIFACT {
        GetterSource = source: OptText, GetterOptions = options: TextMap, GetterHeaders = headers: TextMap,
        GetterMode = mode: OptText, GetterInsecure = insecure: OptFlag, RelativeDest = destination: OptText,
        Chown = chown: Flag,
    }
    TEMPLATE {
        SourcePath = source: OptText, DestPath = destination: OptText, EmbeddedTmpl = data: OptText,
        ChangeMode = change_mode: OptText, ChangeScript = change_script: One(&CHANGE_SCRIPT),
        ChangeSignal = change_signal: OptText, Once = once: OptFlag, Splay = splay: OptTime,
        Perms = perms: OptText, Uid = uid: OptInt, Gid = gid: OptInt, LeftDelim = left_delimiter: OptText,
        RightDelim = right_delimiter: OptText, Envvars = env: OptFlag, VaultGrace = vault_grace: OptTime,
        Wait = wait: One(&WAIT), ErrMissingKey = error_on_missing_key: OptFlag,
    }
    CHANGE_SCRIPT {
        Command = command: OptText, Args = args: Texts, Timeout = timeout: OptTime,
        FailOnError = fail_on_error: OptFlag,
    }
    WAIT { Min = min: OptTime, Max = max: OptTime, }
    DISPATCH_PAYLOAD { File = file: Text, }
    CSI_PLUGIN {
        ID = id: Text, Type = type: Text, MountDir = mount_dir: Text,
        StagePublishBaseDir = stage_publish_base_dir: Text, HealthTimeout = health_timeout: Time,
    }
    ACTION[Name] { Name: Text, Command = command: Text, Args = args: Texts, }
    SCHEDULE { Cron = cron: One(&CRON), }
    CRON { Start = start: Text, End = end: Text, Timezone = timezone: Text, }
    DEVICE[Name] {
        Name: Text, Count = count: OptInt, Constraints = constraint: Many(&CONSTRAINT),
        Affinities = affinity: Many(&AFFINITY), Share = share: OptInt,
    }
    NUMA { Affinity = affinity: Text, Devices = devices: Texts, }
    DNS { Servers = servers: Texts, Searches = searches: Texts, Options = options: Texts, }
    CNI { Args = args: TextMap, }
    CHECK_RESTART { Limit = limit: Int, Grace = grace: OptTime, IgnoreWarnings = ignore_warnings: Flag, }
    WEIGHTS { Passing = passing: Int, Warning = warning: Int, }
}
