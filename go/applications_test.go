package fleetcore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"
)

// A fakeCluster's pods run at once. Its engine is on the manual clock, so it needs no lock.
type fakeCluster struct {
	hook       hook
	owner      Owner
	reporter   ClusterReporter
	generation uint64
	workloads  map[string]Workload
	routes     map[string]any
	units      map[string]string
	detached   bool
}

func newCluster(before hook) *fakeCluster {
	return &fakeCluster{hook: before, workloads: map[string]Workload{}, routes: map[string]any{}, units: map[string]string{}}
}

func harmless(context.Context, string) error { return nil }

func (c *fakeCluster) Attach(owner Owner, reporter ClusterReporter) error {
	c.owner, c.reporter = owner, reporter
	return errors.Join(c.hook(background, "Attach"), reporter.Report(ClusterReport{InStep: true}))
}

func (c *fakeCluster) Ensure(ctx context.Context, workload Workload) error {
	if err := c.hook(ctx, "Ensure"); err != nil {
		return err
	}
	c.workloads[workload.Application] = workload
	c.generation++
	seen := Observation{Application: workload.Application, Incarnation: &workload.Incarnation, WorkloadID: "w",
		Scale: &workload.Scale, Generation: &c.generation, Status: Status{Value: StatusActive}}
	for i := range workload.Scale {
		pod := PodState{ProviderID: fmt.Sprint("pod-", i), Stateful: true, Status: Status{Value: StatusRunning}}
		for _, wanted := range workload.Info.Filesystems {
			pod.Filesystems = append(pod.Filesystems, FilesystemState{Store: wanted.Store, ProviderID: fmt.Sprint("claim-", i),
				SizeMiB: wanted.SizeMiB, Volume: &VolumeState{ProviderID: fmt.Sprint("disk-", i)}})
		}
		seen.Pods = append(seen.Pods, pod)
	}
	return c.reporter.Report(ClusterReport{Application: &seen})
}

func (c *fakeCluster) Expose(_ context.Context, application string, config ApplicationConfig) error {
	c.routes[application] = config[c.owner.Naming.HostnameKey]
	return nil
}

func (c *fakeCluster) Unexpose(_ context.Context, application string) error {
	delete(c.routes, application)
	return nil
}

func (c *fakeCluster) Remove(_ context.Context, application string) error {
	delete(c.workloads, application)
	return c.reporter.Report(ClusterReport{Application: &Observation{Application: application}})
}

func (c *fakeCluster) Annotate(_ context.Context, _, pod, unit string) error {
	c.units[pod] = unit
	return nil
}

func (c *fakeCluster) Applications(context.Context) (names []string, _ error) {
	for name := range c.workloads {
		names = append(names, name)
	}
	return names, nil
}

func (c *fakeCluster) Check(_ context.Context, _ string, spec Spec) []Problem {
	if spec.Raw != "" {
		return []Problem{{Path: "kind", Message: "only pod specs run here"}}
	}
	return nil
}

func (c *fakeCluster) Detach() { c.detached = true }

var shop = Definition{Name: "shop", Spec: Spec{Pod: "version: 3"},
	Storage: map[string]StorageRequest{"data": {SizeMiB: 256, Pool: "kubernetes"}}}

func TestAGoClusterRunsAnApplication(t *testing.T) {
	cluster := newCluster(harmless)
	cluster.workloads["orphan"] = Workload{}
	engine := manual(t, Config{Cluster: cluster, FleetID: "ours", Applications: ApplicationSettings{NamingPreset: "juju"}})
	equal(t, []string{cluster.owner.Fleet, cluster.owner.Naming.ApplicationLabel}, []string{"ours", "juju-app"})
	applications := engine.Applications()
	settle := func(_ Commit, err error) { must(0, err); must(0, engine.Advance(5*time.Second)) }

	settle(applications.Deploy(background, shop))
	equal(t, []any{must(engine.Strays(background)).Applications, len(cluster.workloads)}, []any{[]string{"orphan"}, 2})
	settle(engine.Provisioner().DeclareComplete(background))
	fails(t, errorOf(applications.SetSpec(background, "shop", Spec{Raw: "{}"})), ErrDocument, "only pod specs")
	fails(t, errorOf(applications.SetSpec(background, "shop", Spec{Pod: "a", Raw: "b"})), ErrInvalid, "both")
	settle(applications.Update(background, "shop", ApplicationUpdate{Spec: Spec{Pod: "version: 3 # new"}}))
	equal(t, cluster.workloads["shop"].Info.Spec.Pod, "version: 3 # new")

	settle(applications.Scale(background, "shop", 3))
	equal(t, cluster.units, map[string]string{"pod-0": "shop/0", "pod-1": "shop/1", "pod-2": "shop/2"})
	equal(t, must(applications.Units(background, "shop"))[2].ContainerStatus.Value, StatusRunning)
	data := must(applications.Storage(background, "shop"))[2]
	equal(t, []any{data.Owner, data.Filesystem.SizeMiB, data.Volume.ProviderID}, []any{"shop/2", uint64(256), "disk-2"})
	equal(t, must(applications.List(background, Filter{})).Items[0].Status.Value, StatusActive)

	settle(applications.Configure(background, "shop", ApplicationConfig{"juju-external-hostname": "shop.test", "size": 7}))
	settle(applications.Expose(background, "shop"))
	equal(t, cluster.routes["shop"], "shop.test")
	settle(applications.Unexpose(background, "shop"))
	equal(t, len(cluster.routes), 0)
	settle(applications.Configure(background, "shop", ApplicationConfig{"juju-external-hostname": nil}))
	equal(t, must(applications.Config(background, "shop")), ApplicationConfig{"size": json.Number("7")})

	events := must(engine.Subscribe(background, Interest{Topics: []Topic{TopicApplications}}))
	defer events.Close()
	settle(applications.Remove(background, "shop"))
	settle(applications.ForgetStorage(background, data.Name))
	removed := map[Removed]bool{}
	for event := must(events.TryNext()); event != nil; event = must(events.TryNext()) {
		if event.Removed != nil {
			removed[*event.Removed] = true
		}
	}
	equal(t, removed[Removed{Application: "shop"}] && removed[Removed{Unit: "shop/2"}] && removed[Removed{Storage: "data/2"}], true)
	equal(t, len(cluster.workloads), 0)
	must(0, engine.Close())
	equal(t, cluster.detached, true)
	must(0, cluster.reporter.Report(ClusterReport{Trouble: "after the end"}))
}

func TestAClustersFailureIsShown(t *testing.T) {
	refusing := newCluster(on("Attach", func(context.Context) error { return errors.New("no licence") }))
	fails(t, errorOf(Open(background, Config{Cluster: refusing})), ErrProvider, "no licence")

	engine := manual(t, Config{Cluster: newCluster(on("Ensure", func(context.Context) error { panic("no room") }))})
	must(engine.Applications().Deploy(background, shop))
	must(0, engine.Advance(time.Second))
	status := must(engine.Applications().Get(background, "shop")).Status
	equal(t, status.Value, StatusError)
	contains(t, status.Message, "no room")
}

func TestAWorkerOfTheHostsGoesThroughTheFacade(t *testing.T) {
	engine := start(t, Config{})
	fails(t, errorOf(engine.Facade(Caller{})), ErrDenied, "permission denied")
	facade := must(engine.Facade(Caller{Controller: true}))
	defer facade.Close()
	const tag = "application-shop"
	lives := must(facade.WatchApplications(background))
	must(engine.Applications().Deploy(background, shop))
	equal(t, must(facade.Next(background, lives)).Changes, []string{"shop"})

	scales := must(facade.Scale(background, tag, "application-absent"))
	equal(t, scales[0], Answer[int]{Result: 1})
	equal(t, scales[1].Error.Code, CodeNotFound)
	equal(t, must(facade.ProvisioningInfo(background, tag))[0].Result.Filesystems[0].SizeMiB, 256)
	equal(t, must(facade.DeploymentMode(background, tag))[0].Result, ModeWorkload)
	equal(t, must(facade.AddUnits(background, NewUnit{Tag: tag}))[0].Result, "unit-shop-0")
	update := must(facade.UpdateUnits(background, UnitsReport{Tag: tag, Pods: []PodState{{ProviderID: "p"}}}))[0]
	equal(t, update.Result.Units, []PodUnit{{ProviderID: "p", Tag: "unit-shop-0"}})
	must(facade.UpdateService(background, ServiceReport{Tag: tag, ProviderID: "s", Addresses: []string{"10.1.0.1"}}))
	must(facade.SetOperatorStatus(background, StatusReport{Tag: tag, Status: Status{Value: StatusBlocked}}))
	application := must(engine.Applications().Get(background, "shop"))
	equal(t, []any{application.Service.ProviderID, application.Status.Value}, []any{"s", StatusBlocked})
	must(engine.Applications().SetLife(background, "shop", LifeDying))
	equal(t, must(facade.Life(background, tag))[0].Result, LifeDying)
	equal(t, must(facade.RemoveUnits(background, "unit-shop-0")), []Answer[struct{}]{{}})
	equal(t, must(facade.ClearResources(background, tag)), []Answer[struct{}]{{}})

	stopped, closed := must(facade.WatchSpec(background, tag))[0].Result, must(facade.WatchScale(background, tag))[0].Result
	woken := make(chan error)
	for _, watch := range []Watch{stopped, closed} {
		go func() { woken <- errorOf(facade.Next(background, watch)) }()
	}
	must(0, facade.StopWatcher(background, stopped.ID))
	contains(t, (<-woken).Error(), "watcher closed channel")
	must(0, facade.Close())
	fails(t, <-woken, ErrCancelled, "")
	fails(t, errorOf(facade.Config(background, tag)), ErrCancelled, "closed")
}

func kubernetesAt(server string) KubernetesSettings {
	return KubernetesSettings{Access: KubernetesAccess{KubeconfigText: fmt.Sprintf(
		`{current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}], users: [{name: u, user: {token: t}}],
		  clusters: [{name: c, cluster: {server: %q}}]}`, server)}}
}

func TestABadPodSpecIsRefusedWithItsPathAndLine(t *testing.T) {
	silent := must(net.Listen("tcp", "127.0.0.1:0"))
	defer silent.Close()
	engine, err := Open(background, Config{ClusterKind: ClusterKubernetes, Kubernetes: kubernetesAt("https://" + silent.Addr().String())})
	if errors.Is(err, ErrDisabled) && os.Getenv("CI") != "true" {
		t.Skip("build with FEATURES=default")
	}
	defer must(engine, err).Close()
	const spec = "version: 3\ncontainers:\n  - image: web\n    colour: red\n    name: Web_1\n" +
		"    volumeConfig: [{name: v, mountPath: /v, emptyDir: {sizeLimit: lots}}]\n"
	_, err = engine.Applications().Deploy(background, Definition{Name: "shop", Spec: Spec{Pod: spec}})
	fails(t, err, ErrDocument, "unknown field")
	lines := map[string]int{}
	for _, problem := range err.(*Error).Problems {
		lines[problem.Path] = problem.Position.Line
	}
	equal(t, lines, map[string]int{"containers[0].colour": 4, "containers[0].name": 5,
		"containers[0].volumeConfig[0].emptyDir.sizeLimit": 6})
	fails(t, errorOf(engine.Applications().Get(background, "shop")), ErrNotFound, "shop")
}

func TestAContextEndsABootstrap(t *testing.T) {
	silent := must(net.Listen("tcp", "127.0.0.1:0"))
	defer silent.Close()
	bootstrap := KubernetesBootstrap{Settings: kubernetesAt("https://" + silent.Addr().String())}
	_, err := bootstrap.Deploy(background, BootstrapRequest{}, nil)
	if errors.Is(err, ErrDisabled) && os.Getenv("CI") != "true" {
		t.Skip("build with FEATURES=default")
	}
	fails(t, err, ErrInvalid, "name")

	ctx, cancel := context.WithCancel(background)
	peer := make(chan net.Conn)
	go func() { accepted := must(silent.Accept()); cancel(); peer <- accepted }()
	fails(t, errorOf(bootstrap.Find(ctx, Owner{Fleet: "ours", Controller: "main"})), context.Canceled, "")
	(<-peer).Close()
}

func TestABootstrapThatTheClusterForbidsIsDenied(t *testing.T) {
	request := BootstrapRequest{Name: "main", Owner: Owner{Fleet: "ours", Controller: "main"}, StorageClass: "standard"}
	request.Payload = BootstrapPayload{APIPort: 80, DataDirectory: "/data", Containers: []BootstrapContainer{{Name: "api", Image: "api"}}}
	for _, code := range []int{http.StatusUnauthorized, http.StatusForbidden} {
		server := httptest.NewServer(http.HandlerFunc(func(answer http.ResponseWriter, asked *http.Request) {
			if !strings.Contains(asked.URL.Path, "/storageclasses/") {
				answer.WriteHeader(code)
			}
			fmt.Fprint(answer, "{}")
		}))
		defer server.Close()
		_, err := KubernetesBootstrap{Settings: kubernetesAt(server.URL)}.Deploy(background, request, nil)
		if errors.Is(err, ErrDisabled) && os.Getenv("CI") != "true" {
			t.Skip("build with FEATURES=default")
		}
		fails(t, err, ErrDenied, "creating namespace for controller: ")
	}
}
