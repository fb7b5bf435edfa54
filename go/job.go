package fleetcore

import (
	"slices"
	"time"

	"github.com/fleetcore/fleetcore/go/internal/wire"
)

// A JobID names a job.
type JobID struct {
	Namespace string // Empty for "default". In records it is always filled in.
	ID        string `wire:",always"`
}

const defaultNamespace = "default"

// String gives the id, after its namespace unless that is the default one.
func (j JobID) String() string {
	if j.Namespace == "" || j.Namespace == defaultNamespace {
		return j.ID
	}
	return j.Namespace + "/" + j.ID
}

func (j JobID) qualified() JobID {
	if j.ID != "" && j.Namespace == "" {
		j.Namespace = defaultNamespace
	}
	return j
}

// Extra holds the further blocks and attributes of a job, under their names in Nomad's JSON, such as
// DispatchPayload. They reach the runner and count as changes.
//
// Periodic, ParameterizedJob, Disconnect, Volumes, Devices, Templates, Artifacts, VolumeMounts, LogConfig and
// CheckRestart have typed fields too, and a job from the library has them in both places. If you set or
// change the field, that counts; otherwise Extra does.
type Extra = map[string]any

// A Job is what should run. Write one as a literal, or read one with [ParseJob] or [ReadJobFile].
// In a literal nothing is inherited: each group has its own Update, and each task its own Restart.
// What a literal's Restart and Reschedule leave out is as its type has it. In a job from the library,
// the defaults of all but the blocks in [Extra] are filled in.
type Job struct {
	_           wire.Pascal
	ID          string
	Name        string            // Its display name; its id by default.
	Namespace   string            // "default" by default.
	Region      string            // Only passed on to tasks.
	Type        JobType           `wire:",twin"` // A service by default.
	Kind        string            `wire:"Type"`  // The same as text, which counts unless you set or change Type.
	Priority    int               // From 1 to 100, higher first; 50 by default.
	Datacenters []string          // Where it may run, with * as a wildcard; anywhere by default.
	NodePool    string            // The pool of machines that it runs in.
	Constraints []Constraint      // What every group's machines must satisfy.
	Affinities  []Affinity        // What every group prefers.
	Spreads     []Spread          // What every group spreads over.
	Meta        map[string]string // Passed to every task.
	Groups      []Group           `wire:"TaskGroups"`
	Payload     string            // What a host with its own scheduler runs, in place of tasks.
	// With either of these a batch or sysbatch job runs nothing itself, and has children.
	Periodic      *Periodic      `wire:",twin"`
	Parameterized *Parameterized `wire:"ParameterizedJob,twin"`
	Extra         Extra          `wire:",rest"`
	AsRead        string         `wire:",asread"` // The package's own, to tell which fields you have changed.
}

// JobID gives its namespace and id.
func (j Job) JobID() JobID { return JobID{j.Namespace, j.ID}.qualified() }

// Group gives the group of this name, or nil.
func (j Job) Group(name string) *Group {
	return find(j.Groups, func(group Group) bool { return group.Name == name })
}

func find[T any](items []T, wanted func(T) bool) *T {
	if i := slices.IndexFunc(items, wanted); i >= 0 {
		return &items[i]
	}
	return nil
}

// A Group holds tasks that are placed together.
type Group struct {
	_             wire.Pascal
	Name          string
	Count         int `wire:",always"` // How many allocations it should have. Zero is none; a system job has 1.
	Constraints   []Constraint
	Affinities    []Affinity
	Spreads       []Spread
	Meta          map[string]string
	Update        Update
	Migrate       Migrate
	Reschedule    Reschedule `wire:"ReschedulePolicy"`
	Restart       Restart    `wire:"RestartPolicy"` // What tasks in a job file inherit.
	EphemeralDisk EphemeralDisk
	Networks      []Network
	Services      []Service
	ShutdownDelay time.Duration // How long its tasks keep running after they are told to stop.
	Tasks         []Task
	Disconnect    *Disconnect              `wire:",twin"`
	Volumes       map[string]VolumeRequest `wire:",twin"` // By the names that its tasks mount.
	Extra         Extra                    `wire:",rest"`
	AsRead        string                   `wire:",asread"` // The package's own, to tell which fields you have changed.
}

// Task gives the task of this name, or nil.
func (g Group) Task(name string) *Task {
	return find(g.Tasks, func(task Task) bool { return task.Name == name })
}

// Ports gives every port, in the order in which an allocation has them.
func (g Group) Ports() (ports []PortRequest) {
	networks := slices.Clone(g.Networks)
	for _, task := range g.Tasks {
		networks = append(networks, task.Resources.Networks...)
	}
	for _, network := range networks {
		ports = append(append(ports, network.StaticPorts...), network.DynamicPorts...)
	}
	return ports
}

// MaxParallel gives how many allocations are replaced at once, with a percentage worked out. Zero is
// all, without a deployment.
func (g Group) MaxParallel() int {
	switch {
	case g.Update.MaxParallelPercent > 0:
		return max(1, g.Count*min(g.Update.MaxParallelPercent, 100)/100)
	case g.Update.MaxParallel == nil:
		return 1
	}
	return *g.Update.MaxParallel
}

// MaxSurge gives how many replacements may run beside those that they replace, with a percentage
// worked out.
func (g Group) MaxSurge() int { return max(g.Update.MaxSurge, g.share(g.Update.MaxSurgePercent)) }

// Canaries gives how many canaries a destructive update starts with, with a percentage worked out.
func (g Group) Canaries() int { return max(g.Update.Canary, g.share(g.Update.CanaryPercent)) }

// share gives a percentage of the count, rounded up.
func (g Group) share(percent int) int { return (g.Count*min(percent, 100) + 99) / 100 }

// An EphemeralDisk is an allocation's scratch space.
type EphemeralDisk struct {
	_       wire.Pascal
	SizeMiB *int `wire:"SizeMB"` // 300 by default.
	Sticky  bool // Whether a replacement stays on the same machine, if it fits there.
	Migrate bool // The same, and the runner is asked to take the data along to another machine.
}

// A Task is one program of a group.
type Task struct {
	_             wire.Pascal
	Name          string
	Driver        string            // Only machines that offer it are candidates.
	Config        map[string]any    // The driver's settings. The library's numbers are json.Number.
	Env           map[string]string // Its environment, before interpolation.
	Meta          map[string]string
	User          string
	Leader        bool           // Whether its end stops the other tasks.
	Lifecycle     *Lifecycle     // When it runs, if it is not a main task.
	KillSignal    string         // The signal that asks it to stop; the driver's by default.
	KillTimeout   *time.Duration // How long it has to stop before it is killed; 5 seconds.
	ShutdownDelay time.Duration
	Resources     Resources
	Restart       Restart `wire:"RestartPolicy"`
	Constraints   []Constraint
	Affinities    []Affinity
	Services      []Service
	Templates     []Template    `wire:",twin"`
	Artifacts     []Artifact    `wire:",twin"`
	VolumeMounts  []VolumeMount `wire:",twin"`
	Logs          *LogPolicy    `wire:"LogConfig,twin"`
	Extra         Extra         `wire:",rest"`
	AsRead        string        `wire:",asread"` // The package's own, to tell which fields you have changed.
}

// A Hook says when a task runs, relative to the main tasks.
type Hook string

// The hooks.
const (
	HookPrestart  Hook = "prestart"
	HookPoststart Hook = "poststart"
	HookPoststop  Hook = "poststop"
)

// A Lifecycle makes a task a helper of the main tasks.
type Lifecycle struct {
	_       wire.Pascal
	Hook    Hook
	Sidecar bool // Whether it keeps running beside them, rather than to completion.
}

// Resources are what a task takes from its machine.
type Resources struct {
	_            wire.Pascal
	CPUMHz       int          `wire:"CPU,with=Cores"` // 100 by default, unless Cores is set.
	Cores        int          // Whole cores, in place of CPUMHz.
	MemoryMiB    int          `wire:"MemoryMB"`    // 300 by default.
	MemoryMaxMiB int64        `wire:"MemoryMaxMB"` // The most that it may use; -1 for no limit.
	Networks     []Network    // Ports declared in the older way, on the task.
	Devices      []TaskDevice `wire:",twin"`
	Extra        Extra        `wire:",rest"`
	AsRead       string       `wire:",asread"` // The package's own, to tell which fields you have changed.
}

// A Network holds the ports that an allocation needs.
type Network struct {
	_            wire.Pascal
	Mode         string
	Hostname     string
	StaticPorts  []PortRequest `wire:"ReservedPorts"`
	DynamicPorts []PortRequest
	Extra        Extra `wire:",rest"`
}

// A PortRequest is one port of a [Network].
type PortRequest struct {
	_           wire.Pascal
	Label       string
	Value       uint16 // Its fixed number; zero for a dynamic port.
	To          int    // The port inside the task's network; zero or -1 for the same as outside.
	HostNetwork string // One of the machine's [Profile.HostNetworks]; empty for its own address.
	Extra       Extra  `wire:",rest"`
}

// OnUpdate is what a check's result means for a rollout.
type OnUpdate string

// The meanings.
const (
	OnUpdateRequireHealthy OnUpdate = "require_healthy"
	OnUpdateIgnoreWarnings OnUpdate = "ignore_warnings"
	OnUpdateIgnore         OnUpdate = "ignore"
)

// A Service is something that an allocation serves. Its instances are in the catalog: see [Services].
type Service struct {
	_            wire.Pascal
	Name         string
	Port         string `wire:"PortLabel"` // The label, or the number, of its port.
	Tags         []string
	CanaryTags   []string
	Meta         map[string]string
	CanaryMeta   map[string]string
	Provider     string // consul or nomad, which decides the check types that are allowed.
	AddressMode  string
	OnUpdate     OnUpdate // What its checks in a job file inherit.
	Checks       []Check
	CheckRestart *CheckRestart `wire:",twin"` // For all its checks.
	Extra        Extra         `wire:",rest"`
	AsRead       string        `wire:",asread"` // The package's own, to tell which fields you have changed.
}

// A Check is a test of whether a service works.
type Check struct {
	_            wire.Pascal
	Name         string
	Kind         string `wire:"Type"` // http, tcp, script or grpc.
	Path         string
	Method       string
	Command      string
	Args         []string
	Port         string `wire:"PortLabel"` // Empty for the service's.
	Interval     time.Duration
	Timeout      time.Duration
	OnUpdate     OnUpdate
	CheckRestart *CheckRestart `wire:",twin"` // Over its service's.
	Extra        Extra         `wire:",rest"`
	AsRead       string        `wire:",asread"` // The package's own, to tell which fields you have changed.
}

// A CheckRestart restarts a task whose check keeps failing.
type CheckRestart struct {
	_              wire.Pascal
	Limit          int            // How many failures in a row restart the task; zero for never.
	Grace          *time.Duration // How long failures do not count after each start; 1 second.
	IgnoreWarnings bool           // Whether a warning counts as a pass.
	Extra          Extra          `wire:",rest"`
}

// A Constraint is a condition that a machine must meet.
type Constraint struct {
	_         growing
	Attribute string `wire:"LTarget"` // A literal, or a reference such as ${attr.kernel.name}.
	Operator  string `wire:"Operand"` // = by default.
	Value     string `wire:"RTarget"`
}

// An Affinity makes the machines that meet a condition more, or less, attractive.
type Affinity struct {
	_         wire.Pascal
	Condition Constraint `wire:",inline"`
	Weight    int        // From -100 to 100; 50 by default.
}

// A Spread spreads a group's allocations over the values of an attribute.
type Spread struct {
	_         wire.Pascal
	Attribute string         // A reference such as ${node.datacenter}.
	Weight    int            // From 1 to 100; 50 by default.
	Targets   []SpreadTarget `wire:"SpreadTarget"` // Without them the spread is even.
}

// A SpreadTarget is the share of a group that should run where the attribute has one value.
type SpreadTarget struct {
	_       wire.Pascal
	Value   string
	Percent int
}
