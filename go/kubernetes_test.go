package fleetcore

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// In a pod, whose kubelet turns $$ into $ and expands $(A), escapedText stands for plainText.
const plainText, escapedText = "pa$$word $(A)", "pa$$$word $$(A)"

// onKubernetes gives a namespace of the test's own on the control plane, and a context that ends a vain wait.
func onKubernetes(t *testing.T) (context.Context, KubernetesSettings) {
	kubeconfig := os.Getenv("FLEETCORE_TEST_KUBECONFIG")
	if kubeconfig == "" {
		const advice = "run it under tests/peers/with-kubernetes, with FEATURES=default"
		if os.Getenv("CI") == "true" {
			t.Fatal(advice)
		}
		t.Skip(advice)
	}
	t.Parallel()
	ctx, cancel := context.WithTimeout(background, 3*time.Minute)
	t.Cleanup(cancel)
	return ctx, KubernetesSettings{Access: KubernetesAccess{Kubeconfig: kubeconfig}, Namespace: fmt.Sprintf("go-%08x", rand.Uint32())}
}

// pods gives what kubectl prints of the namespace's pods for a JSONPath template.
func pods(settings KubernetesSettings, template string) string {
	kubeconfig := settings.Access.Kubeconfig
	return string(must(exec.Command("kubectl", "get", "pods", "--kubeconfig", kubeconfig, "--namespace", settings.Namespace,
		"--cache-dir", filepath.Join(filepath.Dir(kubeconfig), "cache"), "--output=jsonpath="+template).Output()))
}

func TestAJobRollsOutOnKubernetes(t *testing.T) {
	ctx, settings := onKubernetes(t)
	settings.Runner = KubernetesRunnerSettings{
		NodeSelector:     map[string]string{"kubernetes.io/hostname": "node-b"},
		Tolerations:      []string{"team=shop"},
		DisableHostPorts: true,
		NodeGrace:        Ptr(time.Minute),
		StuckTimeout:     3 * time.Minute,
	}
	engine := start(t, Config{RunnerKind: RunnerKubernetes, Kubernetes: settings})
	fails(t, errorOf(engine.Jobs().Submit(ctx, webJob("1"))), ErrDocument, `the driver "exec"`)

	job := must(must(ReadJobFile(JobSource{Path: "../examples/jobs/site.nomad.hcl"})).Job())
	job.Groups[0].Count = 1
	config := job.Groups[0].Tasks[0].Config
	config["cap_drop"] = []string{"nonsense"}
	fails(t, errorOf(engine.Jobs().Submit(ctx, job)), ErrDocument, `"nonsense" is no Linux capability`)
	config["cap_drop"] = []string{"CAP_NET_RAW"}
	must(engine.Jobs().Submit(ctx, job))
	equal(t, must(engine.Jobs().Wait(ctx, JobID{ID: "site"}, 0)).Status, DeploymentSuccessful)
	equal(t, pods(settings, "{..nodeName} {..tolerations[0].key} [{..hostPort}] {..containerPort} {..drop[*]}"),
		"node-b team [] 80 80 NET_RAW")
}

func TestAUnitOnKubernetesGetsTextAsWrittenAndSaysHowItExited(t *testing.T) {
	ctx, settings := onKubernetes(t)
	engine := start(t, Config{ClusterKind: ClusterKubernetes, Kubernetes: settings})
	events := must(engine.Subscribe(ctx, Interest{Topics: []Topic{TopicApplications}}))
	defer events.Close()
	spec := fmt.Sprintf(`{version: 3, containers: [{name: web, image: "localhost/web:1", ports: [{containerPort: 80}],
		command: [sh, -c, exit 3], envConfig: {B: %q}}]}`, plainText)
	must(engine.Applications().Deploy(ctx, Definition{Name: "shop", Spec: Spec{Pod: spec}}))
	var unit *Unit
	for unit == nil || unit.ContainerStatus.Value != StatusError {
		unit = must(events.Next(ctx)).Unit
	}
	contains(t, unit.ContainerStatus.Message, "exited with code 3 (Error)")
	equal(t, pods(settings, "{..env[*].value}"), escapedText)
}

func TestABootstrapSucceedsOnlyIfItsControllerRuns(t *testing.T) {
	const readsSecret = "cat /data/token && sleep 3600"
	for name, it := range map[string]struct {
		command   []string
		ownerOnly bool
		failure   string
	}{
		"it reads its secret":   {command: []string{"sh", "-c", readsSecret}},
		"only root may read":    {command: []string{"sh", "-c", readsSecret}, ownerOnly: true, failure: "code 1 (Error)"},
		"it exits":              {command: []string{"sh", "-c", "exit 3"}, failure: "code 3 (Error)"},
		"its command is absent": {command: []string{"/no/such"}, failure: "/no/such: no such file"},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, settings := onKubernetes(t)
			// The image's user is not root.
			container := BootstrapContainer{Name: "api", Image: "localhost/user:1", Command: it.command,
				Env: map[string]string{"B": plainText}, Mounts: []BootstrapMount{{File: "token", Path: "token"}}}
			request := BootstrapRequest{Name: settings.Namespace, Owner: Owner{Fleet: settings.Namespace, Controller: "main"},
				StorageClass: "standard"}
			request.Payload = BootstrapPayload{APIPort: 80, DataDirectory: "/data", Containers: []BootstrapContainer{container},
				Files: []BootstrapFile{{Key: "token", Secret: true, RandomLength: 32}}, OwnerOnly: it.ownerOnly}
			controller, err := KubernetesBootstrap{Settings: settings}.Deploy(ctx, request, nil)
			if it.failure != "" {
				fails(t, err, ErrProvider, it.failure)
				return
			}
			found := must(KubernetesBootstrap{Settings: settings}.Find(ctx, request.Owner))
			equal(t, found.Namespace, must(controller, err).Namespace)

			// An engine that is pointed at that namespace puts its pods beside the controller's.
			settings.Namespace = found.Namespace
			apps := start(t, Config{ClusterKind: ClusterKubernetes, Kubernetes: settings}).Applications()
			must(apps.Deploy(ctx, Definition{Name: "shop", Spec: Spec{Pod: `{version: 3, containers: [{name: web,
				image: "localhost/web:1", ports: [{containerPort: 80}], envConfig: {B: beside}}]}`}}))
			must(apps.WaitApplied(ctx, "shop"))
			equal(t, pods(settings, "{..env[*].value}"), escapedText+" beside")
		})
	}
}
