package fleetcore

/*
#include <fleetcore.h>

void fleetcore_go_bootstrap_progress(uintptr_t, char *, char *);
*/
import "C"

import (
	"context"
	"runtime/cgo"
	"runtime/debug"
	"time"
)

// A KubernetesBootstrap puts controllers on one cluster, and needs no engine. The namespace of its
// settings plays no part, since each controller gets its own.
type KubernetesBootstrap struct {
	_        growing
	Settings KubernetesSettings
}

// A BootstrapRequest describes a controller. Name, Owner, StorageClass and Payload are required.
type BootstrapRequest struct {
	_            growing
	Name         string             // Its namespace is controller-NAME.
	Owner        Owner              // The ids by which it is found and destroyed. Both must be set.
	Stack        string             // What its objects' names start with; controller by default.
	Cloud        string             // Such as ec2 or gce, which chooses the service's type.
	ServiceType  ServiceType        // In place of the cloud's choice.
	ExternalName string             // The host name of an external service.
	ExternalIPs  []string           `wire:"external_ips"` // A load balancer is asked for the first.
	StorageClass string             // NAMESPACE-CLASS is preferred to CLASS.
	Constraints  MachineConstraints // root-disk sizes its storage, 20 GiB by default.
	Timeout      time.Duration      // For the address, and again for the pod; 20 minutes.
	WaitForReady bool               // Whether the pod must be ready, and not only running.
	Payload      BootstrapPayload
}

// A BootstrapPayload is what a controller's pod runs.
type BootstrapPayload struct {
	_              growing
	APIPort        uint16 `wire:"api_port"` // The port that the service forwards.
	DataDirectory  string // Where every container sees the pod's storage.
	Containers     []BootstrapContainer
	Files          []BootstrapFile          // What containers can mount.
	ServiceAccount *BootstrapServiceAccount // In place of the namespace's default.
	OwnerOnly      bool                     // Leaves secret files and the storage to root alone.
}

// A BootstrapContainer is one container of a controller.
type BootstrapContainer struct {
	_                growing
	Name             string
	Image            string
	Command          []string // In place of the image's.
	Args             []string
	WorkingDirectory string
	Env              map[string]string
	Ports            []BootstrapContainerPort
	Mounts           []BootstrapMount // Besides the data directory.
	ReadinessProbe   *BootstrapProbe
	LivenessProbe    *BootstrapProbe
	StartupProbe     *BootstrapProbe
}

// A BootstrapContainerPort is a TCP port, whose name is optional.
type BootstrapContainerPort struct {
	_    growing
	Name string
	Port uint16
}

// A BootstrapMount puts either a file or a directory in a container.
type BootstrapMount struct {
	_         growing
	Path      string // A relative one is under the data directory.
	File      string // The key of a file of the payload.
	Directory string // A path in the pod's storage.
	ReadOnly  bool
}

// A BootstrapProbe checks a container with a command, an HTTP request, or else a TCP connection.
type BootstrapProbe struct {
	_                growing
	Command          []string // Give this or Port.
	Port             uint16
	HTTPPath         string  `wire:"http_path"`
	DelaySeconds     *uint16 `wire:"delay_s"`
	TimeoutSeconds   uint16  `wire:"timeout_s"`
	PeriodSeconds    uint16  `wire:"period_s"` // 10 by default.
	FailureThreshold uint16  // 3 by default.
}

// A BootstrapFile is a key of the controller's secret or config map.
type BootstrapFile struct {
	_            growing
	Key          string // By which mounts name it.
	Name         string // In its volume; the key by default.
	Secret       bool
	Content      *string
	RandomLength uint16 // For a secret without content: how many random base64 characters it gets.
}

// A BootstrapServiceAccount says what the controller's pod may do in the cluster.
type BootstrapServiceAccount struct {
	_           growing
	ClusterWide bool // Whether the rules hold in every namespace.
	Rules       []BootstrapPolicyRule
}

// A BootstrapPolicyRule permits these verbs on these resources.
type BootstrapPolicyRule struct {
	_         growing
	APIGroups []string `wire:"api_groups"` // "" is the core group.
	Resources []string
	Verbs     []string
}

// Bootstrapped is a controller that is running.
type Bootstrapped struct {
	_         growing
	Namespace string
	Addresses []string          // Its service's IP addresses and host names.
	Secrets   map[string]string // The contents of the files that were generated, by key.
}

// BootstrapFound is a controller that was bootstrapped earlier.
type BootstrapFound struct {
	_           growing
	Name        string
	Namespace   string
	Annotations map[string]string // By which it was found.
}

// BootstrapProgress is news of a bootstrap that is under way.
type BootstrapProgress struct {
	_       growing
	Step    BootstrapStep
	Message string // The same, for people.
}

// A BootstrapStep is what a bootstrap is creating, or waiting for.
type BootstrapStep string

// The steps, in order.
const (
	BootstrapStepNamespace   BootstrapStep = "namespace"
	BootstrapStepService     BootstrapStep = "service"
	BootstrapStepAddress     BootstrapStep = "address"
	BootstrapStepAccount     BootstrapStep = "account"
	BootstrapStepSecret      BootstrapStep = "secret"
	BootstrapStepConfigMap   BootstrapStep = "configmap"
	BootstrapStepStatefulSet BootstrapStep = "statefulset"
	BootstrapStepEvent       BootstrapStep = "event" // The cluster has said something new about the pod.
	BootstrapStepImages      BootstrapStep = "images"
	BootstrapStepPod         BootstrapStep = "pod"
	BootstrapStepCleanUp     BootstrapStep = "clean-up" // After a failure.
)

// Deploy creates the controller and waits until each of its containers has run for five seconds. One
// that keeps exiting is a failure. It calls progress, which may be nil, on
// this goroutine; a panic there cancels the bootstrap and is [ErrPanic].
//
// A request that is not valid creates nothing. After a later failure, or the end of ctx, it spends up
// to 30 seconds deleting what it created, but for the namespace, which stays until Destroy.
func (b KubernetesBootstrap) Deploy(ctx context.Context, request BootstrapRequest, progress func(BootstrapProgress)) (controller Bootstrapped, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var panicked error
	handle := cgo.NewHandle(func(news BootstrapProgress) {
		defer func() {
			if cause := recover(); cause != nil {
				panicked = errorf(ErrPanic, "panic in progress: %v\n%s", cause, debug.Stack())
				cancel()
			}
		}()
		if progress != nil && panicked == nil {
			progress(news)
		}
	})
	defer handle.Delete()
	err = nativeWithContext(ctx, func(f *frame) status {
		f.check(C.fleetcore_bootstrap_deploy(f.json("kubernetes", b.Settings), f.json("request", request),
			function(C.fleetcore_go_bootstrap_progress), C.uintptr_t(handle), f.cancel(), f.result, f.err))
		return f.answer(&controller)
	})
	if panicked != nil {
		err = panicked
	}
	return controller, err
}

//export fleetcore_go_bootstrap_progress
func fleetcore_go_bootstrap_progress(handle C.uintptr_t, step, message *C.char) {
	news := BootstrapProgress{Step: BootstrapStep(C.GoString(step)), Message: C.GoString(message)}
	cgo.Handle(handle).Value().(func(BootstrapProgress))(news)
}

// Find gives the controller that was bootstrapped for owner, or nil.
func (b KubernetesBootstrap) Find(ctx context.Context, owner Owner) (found *BootstrapFound, err error) {
	err = nativeWithContext(ctx, func(f *frame) status {
		f.check(C.fleetcore_bootstrap_find(f.json("kubernetes", b.Settings), f.json("owner", owner), f.cancel(), f.result, f.err))
		return f.answer(&found)
	})
	return found, err
}

// Destroy deletes the controller's namespace with all that is in it, its storage included, and waits
// until it has gone or ctx ends. A namespace that is not owner's controller is left alone.
func (b KubernetesBootstrap) Destroy(ctx context.Context, name string, owner Owner) error {
	return nativeWithContext(ctx, func(f *frame) status {
		return C.fleetcore_bootstrap_destroy(f.json("kubernetes", b.Settings), f.text("name", name), f.json("owner", owner),
			0, f.cancel(), f.err)
	})
}

// cancel gives the handle that fires when the frame's context ends, if that can happen.
func (f *frame) cancel() *C.fleetcore_cancel {
	if f.wait == nil {
		return nil
	}
	return f.wait.cancel
}
