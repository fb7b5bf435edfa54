package fleetcore

import "time"

// RunnerKubernetes makes a cluster's nodes the machines, and allocations pods. It needs Config.Kubernetes.
const RunnerKubernetes RunnerKind = "kubernetes"

// KubernetesRunnerSettings say which nodes [RunnerKubernetes] uses, and how long it waits for them.
type KubernetesRunnerSettings struct {
	_                growing
	NodeSelector     map[string]string     // The labels that a node must have to be a machine.
	Tolerations      []string              // The taints that do not close a machine, as KEY or KEY=VALUE.
	DisableHostPorts bool                  `wire:"host_ports,not"` // Allocations' ports are not opened on their nodes.
	NodeGrace        *time.Duration        // How long a node may be not ready before its allocations are lost; 30 seconds.
	StuckTimeout     time.Duration         // How long a pod may go unscheduled or without its image; 2 minutes.
	Trust            Trust                 // What a job may reach of its node; nothing by default.
	Volumes          map[string]HostVolume // The host volumes that every node offers.
	StickyDirectory  *string               // Where each node keeps sticky disks; /var/lib/fleetcore. Empty refuses them.
	HelperImage      string                // Writes templates and sends signals. It needs a static BusyBox at /bin/busybox.
	FetchImage       string                // Fetches artifacts. It needs curl, its certificate authorities and BusyBox.
}
