package fleetcore

import (
	"testing"
	"time"
)

var gpus = []Device{{Name: "nvidia/gpu/A100", IDs: []string{"a", "b"}, Attributes: map[string]string{"memory": "40 GiB"}}}

func needing(id string, request TaskDevice) Job {
	return jobOf(JobTypeService, id, func(group *Group) { group.Tasks[0].Resources.Devices = []TaskDevice{request} })
}

func TestDevicesAreGivenWholeOrSharedAndNamedInTheEnvironment(t *testing.T) {
	profile := roomy
	profile.Devices = gpus
	engine := withMachines(t, Config{}, roomy, profile)
	equal(t, must(engine.Machines().Get(background, "m1")).Profile.Devices, gpus)
	large := []Constraint{{Attribute: "${device.attr.memory}", Operator: ">=", Value: "32 GiB"}}
	must(engine.Jobs().Submit(background, needing("whole", TaskDevice{Name: "nvidia/gpu", Constraints: large})))
	must(engine.Jobs().Submit(background, needing("part", TaskDevice{Name: "gpu", Share: 250})))
	items := must(engine.Machines().Assignments(background, "m1")).Items
	equal(t, items[0].Allocation.Devices, []AssignedDevice{{Task: "main", Name: "nvidia/gpu/A100", ID: "a", Share: 1000}})
	environment := items[1].Tasks[0].Environment
	equal(t, []string{environment["NVIDIA_VISIBLE_DEVICES"], environment["NOMAD_DEVICE_SHARES"]}, []string{"b", "250"})
	equal(t, len(must(engine.Jobs().DryRun(background, needing("more", TaskDevice{Name: "gpu"}))).Shortfalls), 1)
	fails(t, needing("wrong", TaskDevice{Name: "gpu", Share: 1001}).Validate(), ErrDocument, "Devices[0].Share")
}

func TestAPoolTakesTheTypeThatHasTheDevices(t *testing.T) {
	config := simulated
	config.Simulated.InstanceTypes = []InstanceType{
		{Name: "plain", Cores: 4, MemoryMiB: 8192, Cost: 1}, {Name: "gpu", Cores: 4, MemoryMiB: 8192, Cost: 9, Devices: gpus},
	}
	engine := manual(t, config)
	must(engine.Pools().Set(background, PoolSpec{}))
	must(engine.Jobs().Submit(background, needing("web", TaskDevice{Name: "gpu", Count: 2})))
	must(0, engine.Advance(time.Minute))
	equal(t, must(engine.SimulatedBroker().Instances())[0].InstanceType, "gpu")

	must(engine.Pools().Set(background, PoolSpec{Name: "other", Profile: PoolProfile{Devices: gpus}}))
	equal(t, must(engine.Pools().Get(background, "other")).Spec.Profile.Devices, gpus)
}

func TestAGroupGoesWhereItCanWriteItsVolume(t *testing.T) {
	readable, writable := roomy, roomy
	readable.Volumes = map[string]HostVolume{"disk": {Path: "/mnt", ReadOnly: true}}
	writable.Volumes = map[string]HostVolume{"disk": {Path: "/srv"}}
	engine := withMachines(t, Config{}, roomy, readable, writable)
	must(engine.Jobs().Submit(background, jobOf(JobTypeSystem, "web", func(group *Group) {
		group.Volumes = map[string]VolumeRequest{"data": {Source: "disk"}}
	})))
	equal(t, len(live(engine, "web")), 1)
	it := must(engine.Allocations().Assignment(background, live(engine, "web")[0].ID))
	equal(t, it.Profile.Volumes[it.Group().Volumes["data"].Source].Path, "/srv")
}

func TestEachHostNetworkHasStaticPortsOfItsOwn(t *testing.T) {
	profile := roomy
	profile.Address, profile.HostNetworks = "192.0.2.1", map[string]string{"public": "198.51.100.1"}
	engine := withMachines(t, Config{}, profile)
	for network, address := range map[string]string{"default": "192.0.2.1", "public": "198.51.100.1"} {
		must(engine.Jobs().Submit(background, jobOf(JobTypeService, network, func(group *Group) {
			group.Networks = []Network{{StaticPorts: []PortRequest{{Label: "dns", Value: 53, HostNetwork: network}}}}
		})))
		equal(t, live(engine, network)[0].Ports, []Port{{Label: "dns", Value: 53, To: 53, Address: address}})
	}
}

func TestTheLocalProviderRunsABatchJobOnItsDevices(t *testing.T) {
	local := LocalSection{Root: t.TempDir(), Devices: gpus}
	engine := start(t, Config{BrokerKind: BrokerLocal, RunnerKind: RunnerLocal, Local: local})
	job := needing("web", TaskDevice{Name: "gpu", Count: 2})
	group := &job.Groups[0]
	job.Type, group.Reschedule.Unlimited, group.Tasks[0].Restart.Attempts = JobTypeBatch, Ptr(false), Ptr(0)
	group.Tasks[0].Driver = "raw_exec"
	group.Tasks[0].Config = map[string]any{"command": "/bin/sh", "args": []string{"-c", `[ "$NOMAD_DEVICE_IDS" = a,b ]`}}
	must(engine.Provisioner().Add(background, MachineSpec{ID: "m"}))
	must(engine.Jobs().Submit(background, job))
	equal(t, must(engine.Jobs().WaitFinished(background, web)).Outcome, JobOutcomeSucceeded)
}
