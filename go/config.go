package fleetcore

import (
	"log/slog"
	"time"
)

// A Config describes an engine. The zero value runs the scheduler and the deployment watcher in
// memory, for a host that registers its machines and reads their assignments.
type Config struct {
	_ growing

	// What the host supplies. Each is optional. A broker turns the provisioner on, and a cluster the
	// application worker.
	Broker             Broker            `wire:"-"`
	Runner             Runner            `wire:"-"`
	Journal            Journal           `wire:"-"`
	Cluster            Cluster           `wire:"-"`
	Images             ImageCatalog      `wire:"-"`
	Agents             AgentCatalog      `wire:"-"`
	MachineCredentials CredentialCatalog `wire:"-"` // In place of random ones.
	// Analyzer answers the analysis steps of rollouts. Without one, a job that has any is refused.
	Analyzer Analyzer `wire:"-"`
	// Vault answers the secret function of templates.
	Vault Vault `wire:"-"`
	// CredentialProvider serves the EC2 broker.
	CredentialProvider CredentialProvider `wire:"-"`
	// Logger takes the engine's log lines, which are dropped without one. Its handler should be
	// quick, and may not call the engine.
	Logger *slog.Logger `wire:"-"`

	// Built-in providers, in place of the host's own.
	BrokerKind  BrokerKind  `wire:"broker"`
	RunnerKind  RunnerKind  `wire:"runner"`
	JournalKind JournalKind `wire:"journal"`
	ClusterKind ClusterKind `wire:"cluster"`
	// The settings of the built-in providers. A section that nothing uses is refused.
	File       FileSection
	Etcd       EtcdSettings
	Local      LocalSection
	Simulated  SimulatedBrokerSettings
	Kubernetes KubernetesSettings
	EC2        EC2Settings
	// Executors lets machines join through [Machines.Exchange], beside any runner. It has only their executors'
	// Trust and Profile.Drivers, by which jobs are checked. Anything else is refused.
	Executors *ExecutorSettings

	// Import is a state from [Engine.Export] to start with. The journal, if any, must be empty.
	Import []byte `wire:"-"`

	// FleetID marks what belongs to this fleet at its providers. When it is empty, a new store gets
	// a random one; otherwise it must match the store's.
	FleetID string
	// DisableScheduler leaves the evaluations to the host: see [Evaluations.Take].
	DisableScheduler bool `wire:"scheduler,not"`
	// DisableWatcher holds the deployment watcher back until [Deployments.EnableWatcher].
	DisableWatcher bool `wire:"watcher,not"`
	Provisioner    ProvisionerSettings
	Applications   ApplicationSettings
	Leadership     LeadershipSettings

	Workers           int            // How many callbacks run at once, not counting slow ones; 16 by default, up to 100.
	Quotas            Quotas         // Caps on the workers that each kind of callback may take, slow ones included.
	CallTimeout       time.Duration  // After this a callback's outcome is unknown; 1 minute.
	QueueDepth        int            // How many commands and queries may wait; 4,096.
	ScoringThreads    int            // How many threads score machines; one a core, up to 8.
	EvaluationWindow  time.Duration  // How long a deployment's health reports gather.
	BatchWindow       time.Duration  // How long they then gather across deployments.
	EvaluationTimeout time.Duration  // How long a host's scheduler has to answer; 1 minute.
	HeartbeatTTL      time.Duration  // How long a machine may be silent; for ever by default.
	Grace             *time.Duration // How long overdue deadlines wait after an outage; 30 seconds.
	Retention         *time.Duration // How long ended records are kept; 1 hour.
	JobRetention      *time.Duration // How long a dead batch or sysbatch job is kept; 4 hours. Zero is until it is purged.
	Preemption        Preemption     // Which types of job may evict others; only system jobs by default.
	RetainedVersions  int            // How many releases of each job are kept to revert to; 6.
	OnError           OnError        // What a component does when a callback fails.
	Seed              *uint64        // Of every random choice; random, or fixed on the manual clock.

	// ManualClock runs the engine without threads, on a clock that only [Engine.Advance] moves.
	ManualClock      bool
	ManualClockStart time.Time // 2026-01-01 UTC by default.
}

// Quotas are the most workers that each kind of callback may take. Zero is the whole pool.
type Quotas struct {
	_        growing
	Launches int // Starting instances.
	Stops    int // Stopping instances.
	Runner   int // Starting and stopping allocations.
	Analyses int // Asking the analyzer.
}

// Preemption says which types of job evict allocations whose priority is at least 10 lower, when
// nothing else gives them room.
type Preemption struct {
	_             growing
	Service       bool
	Batch         bool
	Sysbatch      bool
	DisableSystem bool `wire:"system,not"`
}

// OnError is what a component does when a callback fails.
type OnError string

// The policies.
const (
	OnErrorRetry OnError = "retry" // Show the error, and try again with backoff. The default.
	OnErrorStop  OnError = "stop"  // End, with the error in a notice, for a host with a supervisor.
)

// A BrokerKind names a built-in broker.
type BrokerKind string

// The built-in brokers.
const (
	BrokerNone      BrokerKind = "none"
	BrokerLocal     BrokerKind = "local"     // Machines are directories; needs Config.Local.
	BrokerSimulated BrokerKind = "simulated" // Instances exist only in memory.
	BrokerEC2       BrokerKind = "ec2"       // Needs Config.EC2.
)

// A RunnerKind names a built-in runner.
type RunnerKind string

// The built-in runners.
const (
	RunnerNone      RunnerKind = "none"
	RunnerLocal     RunnerKind = "local"     // Executes what jobs say, on this host; needs Config.Local.
	RunnerSimulated RunnerKind = "simulated" // Runs nothing; a task fails if its command is "false".
)

// A JournalKind names a built-in journal.
type JournalKind string

// The built-in journals.
const (
	JournalNone   JournalKind = "none"
	JournalMemory JournalKind = "memory"
	JournalFile   JournalKind = "file" // Needs Config.File.
	JournalEtcd   JournalKind = "etcd" // Several engines share it; needs Config.Etcd.
)

// A FileSection says where the file journal is.
type FileSection struct {
	_    growing
	Path string // It is created if it is missing.
}

// A LocalSection holds the settings of the local provider. Only Root is required.
type LocalSection struct {
	_                  growing
	Root               string                // The directory of its machines.
	Zones              []string              // zone-a, zone-b and zone-c by default.
	Datacenter         string                // Every machine's; dc1 by default.
	Meta               map[string]string     // Every machine's ${meta.KEY}.
	Capacity           Capacity              // What a machine offers, unless its type or constraints say.
	Cores              int                   // 4 by default.
	InstanceTypes      []InstanceType        // The types that the broker offers.
	MinPort            uint16                // 20000 by default.
	MaxPort            uint16                // 32000 by default.
	PortsPerMachine    int                   // 64 by default.
	Environment        map[string]string     // Variables that every task gets.
	InheritEnvironment []string              // The host's own variables that every task gets.
	KeepFailed         *int                  // Directories of failed allocations, and of finished ones, kept on a machine; 5 of each.
	Addresses          []string              // Those that lead to this host though no interface has them, as behind NAT.
	Devices            []Device              // What every machine offers, unless its type has some.
	Volumes            map[string]HostVolume // The host volumes that every machine offers.
	HostNetworks       map[string]string     // Every machine's further addresses, each of which leads to this host.
	Drivers            []string              // The only ones that it runs; all that work by default, raw_exec included.
	Trust              Trust                 // What a task may reach of this host beyond its own directories; nothing by default.
	DockerSocket       string                // The socket of Docker or Podman. Without it, their tasks are refused.
	DockerInfraImage   string                // The image that holds the network of a group in bridge mode.
}

// Trust is what a built-in runner lets jobs have of the machine itself. The zero value allows nothing.
type Trust struct {
	_            growing
	HostPaths    []string // The directories and files that a job may name by their path, with all that is under them.
	HostNetwork  bool     // Whether a container may share the machine's network.
	Privileged   bool     // Whether a task may be privileged, share the machine's processes, or shed its confinement.
	Capabilities []string // Those that a task may add, such as net_admin, or all.
}

// TrustAll allows everything. Whoever may submit a job then owns the machines.
func TrustAll() Trust {
	return Trust{HostPaths: []string{"/"}, HostNetwork: true, Privileged: true, Capabilities: []string{"all"}}
}

// SimulatedBrokerSettings say what the simulated broker sells.
type SimulatedBrokerSettings struct {
	_              growing
	Zones          []string // az1, az2 and az3 by default.
	InstanceTypes  []InstanceType
	WithoutProfile bool          `wire:"profile,null"` // Machines wait to be registered.
	Profile        *Profile      // What each offers; 4000 MHz and 8 GiB for docker, exec and raw_exec.
	LaunchTime     time.Duration // How long a launch is pending, on the engine's clock.
	LateListings   int           // How many listings leave a new instance out.
	IgnoreTokens   bool          // Whether a repeated token makes a second instance.
}

// ProvisionerSettings say how the provisioner behaves.
type ProvisionerSettings struct {
	_              growing
	Harvest        Harvest            // Which instances are stopped; HarvestDestroyed by default.
	Constraints    MachineConstraints // The fallback for every machine's.
	ImageStream    string             // Where images come from; released by default.
	AgentVersion   string             // What to ask the AgentCatalog for.
	Retries        *int               // Repeats of a start that failed in every zone; 10.
	RetryDelay     *time.Duration     // The wait before a repeat, which doubles; 10 seconds.
	MaxRetryDelay  time.Duration      // Where the doubling ends; 5 minutes.
	TransientDelay *time.Duration     // The wait of an error that was marked transient; 1 minute.
	MaxInFlight    int                // How many launches may be under way; 1,000.
	LaunchDeadline time.Duration      // How long a start may block, and then be pending; 10 minutes.
	ShortageExpiry *time.Duration     // How long a type is avoided where it ran out; 1 minute.
	ZoneCache      *time.Duration     // How long the broker's zones are trusted; 1 minute.
	ResyncInterval time.Duration      // How often instances are listed; 1 minute.
	ListingLag     *time.Duration     // How long listings may miss a new instance; 30 seconds.
	MinUnknownAge  *time.Duration     // How long an unknown instance is spared; 10 minutes.
	MaxSweep       *int               // With more unknown instances, a sweep awaits confirmation; 10.
}
