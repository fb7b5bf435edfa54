package fleetcore

// An Owner says whose objects a cluster manages, and how it marks them.
type Owner struct {
	_            growing
	Fleet        string // An object that does not carry this id is never changed or deleted.
	Controller   string // The id of the controller that the fleet belongs to, if any.
	Naming       Naming
	NamingPreset string `wire:"naming"` // fleetcore or juju. It outranks Naming.
}

// A Workload is what should run for one application.
type Workload struct {
	_           growing
	Application string
	Incarnation uint64 // Tells it from an earlier application of the same name. Observations repeat it.
	Scale       int
	Info        *ProvisioningInfo // Nil at scale 0, which stops the pods and changes nothing else.
	Config      ApplicationConfig
}

// ProvisioningInfo is everything that shapes an application's pods.
type ProvisioningInfo struct {
	_               growing
	Spec            Spec
	Deployment      DeploymentInfo
	ModifiedVersion uint64 // A new value replaces the pods.
	Constraints     MachineConstraints
	Filesystems     []FilesystemRequest
	Devices         []DeviceRequest
	Image           string // The operator's, for a cluster that runs operators.
	Tags            map[string]string
}

// A Spec is the YAML that describes an application, and may hold secrets. Set one field.
type Spec struct {
	_   growing
	Pod string // A pod spec, version 3.
	Raw string // Kubernetes objects, one a document.
}

// DeploymentInfo says how an application's pods are managed and reached.
type DeploymentInfo struct {
	_            growing
	WorkloadType WorkloadType // By default stateful if there are filesystems, and else stateless.
	ServiceType  ServiceType
}

// A WorkloadType is what manages an application's pods.
type WorkloadType string

// The types of workload.
const (
	WorkloadStateless WorkloadType = "stateless" // A Deployment: pods are interchangeable.
	WorkloadStateful  WorkloadType = "stateful"  // A StatefulSet: each pod keeps its name and storage.
	WorkloadDaemon    WorkloadType = "daemon"    // A DaemonSet: one pod on each node.
)

// A ServiceType is how an application's pods are reached.
type ServiceType string

// The types of service.
const (
	ServiceCluster      ServiceType = "cluster" // By an address inside the cluster. The default.
	ServiceLoadBalancer ServiceType = "loadbalancer"
	ServiceExternal     ServiceType = "external" // By a DNS name outside the cluster.
	ServiceOmit         ServiceType = "omit"     // There is no service.
)

// A FilesystemRequest is one filesystem that each pod gets.
type FilesystemRequest struct {
	_          growing
	Store      string
	SizeMiB    uint64
	Provider   string            // kubernetes for a claim; rootfs or tmpfs for what ends with the pod.
	Attributes map[string]string // The storage pool's.
	Tags       map[string]string // For its claim.
	MountPoint string
	ReadOnly   bool
}

// A DeviceRequest asks for devices of one kind for each container.
type DeviceRequest struct {
	_          growing
	Kind       string // The resource's name in the cluster, such as nvidia.com/gpu.
	Count      int
	Attributes map[string]string // gpu chooses the nodes whose accelerator label has that value.
}

// A ClusterReport is one piece of news from a cluster. Set one field.
type ClusterReport struct {
	_ growing

	// Application is the whole present state of one, and replaces every earlier one.
	Application *Observation
	// Trouble says why the cluster cannot be watched. Observations are stale until InStep.
	Trouble string
	// InStep says that every application that has objects has been reported. Send it after the first
	// look, and when trouble ends.
	InStep bool `wire:"in_step,null"`
	// WatchClosed says that changes may have been missed. The worker ends under [OnErrorStop], and by default
	// lists and ensures every application again.
	WatchClosed bool `wire:"watch_closed,null"`
}

// An Observation is the state of one application's objects. With only its name, it has none.
type Observation struct {
	_           growing
	Application string
	Incarnation *uint64 // What the workload was last ensured for, if the cluster keeps that.
	WorkloadID  string  // The cluster's id for the workload. Generations count while it stays.
	Scale       *int    // How many pods the workload asks for.
	Generation  *uint64 // Counts changes to what the workload asks for.
	Status      Status  // The workload's.
	Service     *ServiceState
	Pods        []PodState // Those that are not being deleted, in the order of their ids.
	Terminating int        // How many more are being deleted.
	Operator    *Status    // That of the operator's pod, if there is one.
}

// A ServiceState is the service in front of an application's pods.
type ServiceState struct {
	_          growing
	ProviderID string
	Addresses  []string // IP addresses and host names.
}

// A PodState is a pod, as the cluster has it.
type PodState struct {
	_           growing
	ProviderID  string // A stateful pod's replacement has the same.
	Address     string
	Ports       []string // Such as 80/TCP.
	Stateful    bool     // Whether a replacement takes over its id and storage.
	Status      Status
	Unit        string            // The unit that it is annotated with, if any.
	Filesystems []FilesystemState // In the order that they are mounted.
}

// A FilesystemState is a filesystem that a pod mounts.
type FilesystemState struct {
	_          growing
	Store      string
	ProviderID string
	SizeMiB    uint64
	MountPoint string
	ReadOnly   bool
	Status     Status
	Volume     *VolumeState
}

// A VolumeState is the volume behind a filesystem.
type VolumeState struct {
	_          growing
	ProviderID string
	SizeMiB    uint64
	Persistent bool // Whether it outlives its claim.
	Status     Status
}

// A Status says how a workload, pod, unit, filesystem or volume is doing.
type Status struct {
	_       growing
	Value   StatusValue
	Message string         // The detail, for people.
	Data    map[string]any // The detail, for programs.
}

// A StatusValue is a [Status] in a word.
type StatusValue string

// The values.
const (
	StatusUnknown     StatusValue = "unknown"     // Not known, or nothing new. The default.
	StatusAllocating  StatusValue = "allocating"  // A pod waits for a node.
	StatusBlocked     StatusValue = "blocked"     // A pod fits on no node.
	StatusMaintenance StatusValue = "maintenance" // A pod is starting, or not ready.
	StatusRunning     StatusValue = "running"     // A pod is ready.
	StatusIdle        StatusValue = "idle"        // A unit's agent has nothing to do.
	StatusWaiting     StatusValue = "waiting"     // A workload or unit waits for its pods.
	StatusActive      StatusValue = "active"      // All of a workload's pods are ready.
	StatusTerminated  StatusValue = "terminated"  // It is being deleted, or is gone.
	StatusError       StatusValue = "error"       // It has failed; the message says why.
	StatusPending     StatusValue = "pending"     // Storage is not provisioned yet.
	StatusAttached    StatusValue = "attached"    // Storage is in use.
	StatusDetached    StatusValue = "detached"    // Storage is not in use.
)
