package fleetcore

import "time"

// A Definition is an application to deploy. Only Name is required.
type Definition struct {
	_               growing
	Name            string // At most 52 lower-case letters, digits and hyphens.
	Scale           *int   // How many pods should run; 1 by default, and at most 10,000.
	Spec            Spec   // What they run. Nothing is deployed until there is one.
	Config          ApplicationConfig
	Mode            DeploymentMode
	Deployment      DeploymentInfo
	ModifiedVersion uint64                    // Counts changes to its package.
	Constraints     MachineConstraints        // Limits for each container, and which nodes its pods may run on.
	Storage         map[string]StorageRequest // What each unit gets, by store name.
	Devices         []DeviceRequest           // What each container gets.
}

// An ApplicationConfig holds an application's settings: scalars, or lists or maps of scalars. A number
// comes back as a json.Number.
type ApplicationConfig map[string]any

// An ApplicationUpdate holds changes that are made together. What is zero or nil stays as it is.
// Kubernetes cannot change Deployment, Storage or Devices once they are applied.
type ApplicationUpdate struct {
	_               growing
	Spec            Spec
	ModifiedVersion *uint64 // A new value replaces the pods.
	Constraints     *MachineConstraints
	Deployment      *DeploymentInfo
	Storage         map[string]StorageRequest
	Devices         []DeviceRequest
}

// A DeploymentMode says who deploys an application's pods.
type DeploymentMode string

// The modes.
const (
	ModeWorkload DeploymentMode = "workload" // The worker, from the spec. The default.
	ModeOperator DeploymentMode = "operator" // Someone else. The worker only observes them.
)

// A StorageRequest is what each unit needs of one store.
type StorageRequest struct {
	_       growing
	SizeMiB uint64 // Of each instance; 1,024 by default.
	Count   int    // How many instances; 1 by default.
	// Pool is one of the settings' pools, or the provider kubernetes, rootfs or tmpfs. By default it
	// is [ApplicationSettings.WorkloadStorage].
	Pool     string
	Location string // Where a single instance is mounted. Several are at LOCATION/STORE/INDEX.
	ReadOnly bool
}

// A TimedStatus is a [Status] and when it was set.
type TimedStatus struct {
	_      growing
	Status `wire:",inline"`
	Since  time.Time
}

// ApplicationSettings hold for all of a fleet's applications.
type ApplicationSettings struct {
	_ growing

	// Worker says whether the built-in worker runs; by default it does if there is a cluster. Without
	// it, the host runs its own through [Engine.Facade].
	Worker          *bool
	Naming          Naming
	NamingPreset    string             `wire:"naming"` // fleetcore or juju. It outranks Naming.
	ControllerID    string             // The controller that the fleet belongs to, if any.
	AgentVersion    string             // The tag of the operator's image.
	Constraints     MachineConstraints // What an application gets unless it sets the same key.
	Tags            map[string]string  // For every application's objects.
	WorkloadStorage string             // The default pool, and the class of a pool that names none.
	StoragePools    map[string]StoragePool
}

// A StoragePool is a named way to get storage.
type StoragePool struct {
	_          growing
	Provider   string            // kubernetes, the default, for claims; or rootfs or tmpfs.
	Attributes map[string]string // Such as storage-class, storage-provisioner and storage-mode.
}

// Naming holds the names that fleetcore writes into a cluster and reads from applications' settings.
// Those that are empty keep their defaults. A fleet that has objects must keep its labels.
type Naming struct {
	_                                                         growing
	FleetLabel, ApplicationLabel, OperatorLabel, StorageLabel string
	// NoStandardLabels leaves out app.kubernetes.io/name and app.kubernetes.io/managed-by.
	NoStandardLabels bool `wire:"standard_labels,not"`

	FleetAnnotation, ControllerAnnotation, IsControllerAnnotation              string
	VersionAnnotation, IncarnationAnnotation, SuffixAnnotation, UnitAnnotation string

	FleetTag, ControllerTag, StorageOwnerTag string

	HostnameKey, PathKey         string // The settings of an exposed application.
	ServicePrefix, IngressPrefix string // What the settings of its service and ingress start with.
	StorageLocation              string // Where a store that names no location is mounted.
	OperatorImage                string // Without a tag.
}
