package fleetcore

import (
	"context"
	"errors"
	"testing"
	"time"
)

// A profiledBroker lists no types, and says what its instances offer.
type profiledBroker struct{ Broker }

func (profiledBroker) UsualProfile() Profile { return roomy }

// A mixedBroker sells two architectures, of which arm64 is the cheaper.
type mixedBroker struct{ Broker }

func (mixedBroker) InstanceTypes(context.Context) ([]InstanceType, error) {
	return []InstanceType{
		{Name: "arm", Arch: "arm64", Cores: 8, MemoryMiB: 4096, Cost: 1},
		{Name: "x86", Arch: "amd64", Cores: 2, MemoryMiB: 4096, Cost: 2},
	}, nil
}

func plainBroker() *fakeBroker {
	return &fakeBroker{hook: on("", nil), instances: map[string]Instance{}}
}

func TestAPoolPlansByTheBrokersUsualProfile(t *testing.T) {
	engine, job := manual(t, Config{Broker: profiledBroker{plainBroker()}}), webJob("1")
	job.Groups[0].Count = 100 // A machine holds 27.
	must(engine.Pools().Set(background, PoolSpec{}))
	must(engine.Jobs().Submit(background, job))
	must(0, engine.Advance(time.Second))
	equal(t, must(engine.Pools().Get(background, "default")).Status.Starting, 4)
}

func TestANamedImageGetsATypeOfItsArchitecture(t *testing.T) {
	for constraints, want := range map[MachineConstraints][2]string{
		"image-id=mine":                   {"x86", "amd64"},
		"image-id=mine arch=arm64":        {"arm", "arm64"},
		"image-id=mine instance-type=arm": {"arm", "arm64"},
		"image-id=mine cores=8":           {"arm", "arm64"},
	} {
		broker := plainBroker()
		engine := manual(t, Config{Broker: mixedBroker{broker}})
		must(engine.Provisioner().Add(background, MachineSpec{ID: "m", Constraints: constraints}))
		must(0, engine.Advance(time.Second))
		equal(t, [2]string{broker.launch.InstanceType.Name, broker.launch.Image.Arch}, want)
	}
}

func TestAMachineWaitsOutAnOutageOfTheCatalog(t *testing.T) {
	outage := errors.New("503")
	images := func(context.Context, string) error { return outage }
	engine := manual(t, Config{Broker: plainBroker(), Images: fakeCatalog{images}})
	must(engine.Provisioner().Add(background, MachineSpec{ID: "m"}))
	must(0, engine.Advance(3*time.Hour))
	equal(t, must(engine.Machines().Get(background, "m")).Provisioning.Message, "waiting for the catalog's images: 503")
	outage = nil
	must(0, engine.Advance(7*time.Minute))
	equal(t, must(engine.Machines().Get(background, "m")).Provisioning.Instance != nil, true)
}

// An unlistedBroker cannot list, and loses its answer to the first launch. It sells a cheap GPU.
type unlistedBroker struct {
	Broker
	idempotent bool
	launches   []Launch
}

func (b *unlistedBroker) IsIdempotent() bool { return b.idempotent }

func (b *unlistedBroker) Start(_ context.Context, launch Launch) (Instance, error) {
	if b.launches = append(b.launches, launch); len(b.launches) == 1 {
		return Instance{}, ErrOutcomeUnknown
	}
	return Instance{ID: "i-1"}, nil
}

func (*unlistedBroker) List(context.Context, string, []string) ([]Instance, error) {
	return nil, errors.New("503")
}

func (*unlistedBroker) InstanceTypes(context.Context) ([]InstanceType, error) {
	gpu := []string{"gpu"}
	return []InstanceType{{Name: "gpu", Cost: 1, Tags: gpu, RequiredTags: gpu}, {Name: "plain", Cost: 2}}, nil
}

func TestOnlyAnIdempotentBrokerIsAskedAgainWhileListingsFail(t *testing.T) {
	for idempotent, want := range map[bool]int{false: 1, true: 2} {
		broker := &unlistedBroker{Broker: plainBroker(), idempotent: idempotent}
		engine := manual(t, Config{Broker: broker})
		must(engine.Provisioner().Add(background, MachineSpec{ID: "m"}))
		must(0, engine.Advance(time.Hour))
		equal(t, len(broker.launches), want)
		equal(t, broker.launches[want-1].Token, broker.launches[0].Token)
		equal(t, broker.launches[0].InstanceType.Name, "plain")
	}
}
