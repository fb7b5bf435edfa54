package fleetcore

/*
#include <fleetcore.h>

uint32_t fleetcore_go_cluster_attach(uintptr_t, fleetcore_call *, char *, fleetcore_cluster_reporter *);
uint32_t fleetcore_go_cluster_ensure(uintptr_t, fleetcore_call *, char *, uint32_t);
uint32_t fleetcore_go_cluster_expose(uintptr_t, fleetcore_call *, char *);
uint32_t fleetcore_go_cluster_unexpose(uintptr_t, fleetcore_call *, char *);
uint32_t fleetcore_go_cluster_remove(uintptr_t, fleetcore_call *, char *);
uint32_t fleetcore_go_cluster_annotate(uintptr_t, fleetcore_call *, char *, char *, char *);
uint32_t fleetcore_go_cluster_applications(uintptr_t, fleetcore_call *);
uint32_t fleetcore_go_cluster_check(uintptr_t, fleetcore_call *, char *);
uint32_t fleetcore_go_cluster_check_config(uintptr_t, fleetcore_call *, char *);
*/
import "C"

import (
	"context"
	"time"
)

// A Cluster keeps applications' objects in a cluster, and reports what becomes of them. Several calls
// run at once, but one at a time for each application. All must be safe to repeat, and none may change
// an object that does not carry the fleet's id. Any error but [ErrRejected] has the call repeated with
// backoff. It may also be a [SpecChecker], [ConfigChecker] or [Detacher].
type Cluster interface {
	// Attach runs when the engine begins to lead, and must not wait for the cluster. From now on, report
	// each application when it is first seen and whenever it changes. An error fails the opening.
	Attach(owner Owner, reporter ClusterReporter) error
	// Ensure creates or updates the application's objects, without waiting for its pods. An
	// observation follows, even if nothing had to change.
	Ensure(ctx context.Context, workload Workload) error
	// Expose routes the host name in config to the application's service.
	Expose(ctx context.Context, application string, config ApplicationConfig) error
	// Unexpose removes that route, if there is one.
	Unexpose(ctx context.Context, application string) error
	// Remove deletes whichever of the application's objects exist, except its storage, without waiting
	// for its pods to end. An observation follows, even if there was nothing to delete.
	Remove(ctx context.Context, application string) error
	// Annotate marks the pod with this provider id as unit. A pod that has gone is no error.
	Annotate(ctx context.Context, application, pod, unit string) error
	// Applications names those that have objects of this fleet, storage aside.
	Applications(ctx context.Context) ([]string, error)
}

// A SpecChecker is a cluster that cannot run every spec.
type SpecChecker interface {
	// Check runs on the goroutine that sets the spec. Any problem refuses it.
	Check(ctx context.Context, application string, spec Spec) []Problem
}

// A ConfigChecker is a cluster that cannot use every setting.
type ConfigChecker interface {
	// CheckConfig gets the new settings alone, on the goroutine that sets them. Any problem refuses them all.
	CheckConfig(ctx context.Context, application string, config ApplicationConfig) []Problem
}

// A ClusterReporter takes a cluster's news, in order. Any goroutine may call it. It does not wait for
// them to be stored, blocks while the engine's queue is full, and does nothing after shutdown.
type ClusterReporter interface {
	sealed
	Report(reports ...ClusterReport) error
	// ReportFailure says that the cluster's reports have ended for good. This fails the engine, which
	// would otherwise act on stale reports.
	ReportFailure(cause string) error
}

// A ClusterKind names a built-in cluster.
type ClusterKind string

// The built-in clusters.
const (
	ClusterNone       ClusterKind = "none"
	ClusterKubernetes ClusterKind = "kubernetes" // Needs Config.Kubernetes.
)

// KubernetesSettings say how to reach a cluster. Only Access is required.
type KubernetesSettings struct {
	_              growing
	Access         KubernetesAccess
	Context        string         // The kubeconfig's; by default its current one.
	Namespace      string         // By default the context's or the service account's, else default.
	Coalesce       *time.Duration // How long changes are gathered after each report; 1 second.
	RequestTimeout time.Duration  // How long one request or credential plug-in may take; 30 seconds.
	WatchTimeout   time.Duration  // How long a watch lasts before it is renewed; 1 minute.
	Runner         KubernetesRunnerSettings
}

// KubernetesAccess is where a cluster's address and credential come from. Set one field. Like kubectl,
// fleetcore runs the credential plug-in that a kubeconfig names.
type KubernetesAccess struct {
	_              growing
	Kubeconfig     string // A file.
	KubeconfigText string // Paths in it are relative to the working directory.
	InCluster      *InCluster
}

// InCluster is the service account of the pod that this process runs in.
type InCluster struct {
	_         growing
	Server    string // By default from KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT.
	Directory string // Holds token, ca.crt and namespace; by default where Kubernetes mounts them.
}

func (f *frame) cluster(cluster Cluster) *C.fleetcore_cluster {
	if cluster == nil {
		return nil
	}
	table := sized[C.fleetcore_cluster](f)
	table.attach = function(C.fleetcore_go_cluster_attach)
	table.ensure = function(C.fleetcore_go_cluster_ensure)
	table.expose = function(C.fleetcore_go_cluster_expose)
	table.unexpose = function(C.fleetcore_go_cluster_unexpose)
	table.remove = function(C.fleetcore_go_cluster_remove)
	table.annotate = function(C.fleetcore_go_cluster_annotate)
	table.applications = function(C.fleetcore_go_cluster_applications)
	table.check = optionalCallback[SpecChecker](cluster, C.fleetcore_go_cluster_check)
	table.check_config = optionalCallback[ConfigChecker](cluster, C.fleetcore_go_cluster_check_config)
	return table
}

// clusterArguments are those of Expose and the checks.
type clusterArguments struct {
	Application string
	Config      ApplicationConfig
	Spec        Spec
}

//export fleetcore_go_cluster_attach
func fleetcore_go_cluster_attach(handle C.uintptr_t, native *C.fleetcore_call, json *C.char, to *C.fleetcore_cluster_reporter) C.uint32_t {
	return serve(handle, native, func(c *call) error {
		var owner Owner
		if err := unmarshal(C.GoString(json), &owner); err != nil {
			return err
		}
		return c.host.(Cluster).Attach(owner, clusterReporter{c.port, to})
	})
}

//export fleetcore_go_cluster_ensure
func fleetcore_go_cluster_ensure(handle C.uintptr_t, native *C.fleetcore_call, application *C.char, _ C.uint32_t) C.uint32_t {
	return serve(handle, native, func(c *call) error { return c.host.(Cluster).Ensure(c.ctx, argument[Workload](c)) })
}

//export fleetcore_go_cluster_expose
func fleetcore_go_cluster_expose(handle C.uintptr_t, native *C.fleetcore_call, _ *C.char) C.uint32_t {
	return serve(handle, native, func(c *call) error {
		arguments := argument[clusterArguments](c)
		return c.host.(Cluster).Expose(c.ctx, arguments.Application, arguments.Config)
	})
}

//export fleetcore_go_cluster_unexpose
func fleetcore_go_cluster_unexpose(handle C.uintptr_t, native *C.fleetcore_call, application *C.char) C.uint32_t {
	return serve(handle, native, func(c *call) error { return c.host.(Cluster).Unexpose(c.ctx, C.GoString(application)) })
}

//export fleetcore_go_cluster_remove
func fleetcore_go_cluster_remove(handle C.uintptr_t, native *C.fleetcore_call, application *C.char) C.uint32_t {
	return serve(handle, native, func(c *call) error { return c.host.(Cluster).Remove(c.ctx, C.GoString(application)) })
}

//export fleetcore_go_cluster_annotate
func fleetcore_go_cluster_annotate(handle C.uintptr_t, native *C.fleetcore_call, application, pod, unit *C.char) C.uint32_t {
	return serve(handle, native, func(c *call) error {
		return c.host.(Cluster).Annotate(c.ctx, C.GoString(application), C.GoString(pod), C.GoString(unit))
	})
}

//export fleetcore_go_cluster_applications
func fleetcore_go_cluster_applications(handle C.uintptr_t, native *C.fleetcore_call) C.uint32_t {
	return serve(handle, native, func(c *call) error {
		names, err := c.host.(Cluster).Applications(c.ctx)
		return addAll(names, err, func(name string) {
			c.check(C.fleetcore_call_add_application(c.native, c.text("application", name), c.err))
		})
	})
}

//export fleetcore_go_cluster_check
func fleetcore_go_cluster_check(handle C.uintptr_t, native *C.fleetcore_call, _ *C.char) C.uint32_t {
	return serve(handle, native, func(c *call) error {
		arguments := argument[clusterArguments](c)
		return addAll(c.host.(SpecChecker).Check(c.ctx, arguments.Application, arguments.Spec), nil, c.addProblem)
	})
}

//export fleetcore_go_cluster_check_config
func fleetcore_go_cluster_check_config(handle C.uintptr_t, native *C.fleetcore_call, _ *C.char) C.uint32_t {
	return serve(handle, native, func(c *call) error {
		arguments := argument[clusterArguments](c)
		return addAll(c.host.(ConfigChecker).CheckConfig(c.ctx, arguments.Application, arguments.Config), nil, c.addProblem)
	})
}

type clusterReporter struct {
	port   *port
	native *C.fleetcore_cluster_reporter
}

func (clusterReporter) sealed() {}

func (r clusterReporter) Report(reports ...ClusterReport) error {
	return r.port.send(func(f *frame) status {
		return C.fleetcore_cluster_reporter_report(r.native, f.json("reports", reports), f.err)
	})
}

func (r clusterReporter) ReportFailure(cause string) error {
	return r.port.send(func(f *frame) status {
		return C.fleetcore_cluster_reporter_report_failure(r.native, f.text("cause", sanitize(cause)), f.err)
	})
}
