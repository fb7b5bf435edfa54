package fleetcore

import (
	"context"
	"testing"
	"time"
)

func TestMachinesThatFallSilentTogetherAreSuspected(t *testing.T) {
	runner := &hosting{}
	engine := manual(t, Config{Runner: runner})
	must(0, runner.ReportMachines(MachineReport{Machine: "a"}, MachineReport{Machine: "b"}, MachineReport{Machine: "c"}))
	must(0, engine.Advance(0))
	notices := must(engine.Subscribe(background, Interest{Topics: []Topic{TopicNotices}}))
	defer notices.Close()

	must(0, runner.ReportMachines(MachineReport{Machine: "a", Down: true}, MachineReport{Machine: "b", Late: true}))
	must(0, engine.Advance(time.Hour))
	equal(t, must(engine.Machines().Get(background, "a")).Readiness, ReadinessSuspected)
	equal(t, engine.Metrics().SuspectedMachines, uint64(3))
	equal(t, must(notices.TryNext()).Notice.Kind, NoticeBrakeEngaged)

	must(engine.Machines().SetSuspectedDown(background))
	equal(t, must(engine.Machines().Get(background, "a")).Readiness, ReadinessDown)
	equal(t, must(notices.TryNext()).Notice.Kind, NoticeBrakeReleased)
}

// reclaiming is a broker whose listings say that every instance was terminated.
type reclaiming struct{ made []Instance }

func (r *reclaiming) Start(_ context.Context, launch Launch) (Instance, error) {
	r.made = append(r.made, Instance{ID: launch.Token, Tags: launch.Tags, Terminated: true})
	return Instance{ID: launch.Token, Tags: launch.Tags, Profile: &roomy}, nil
}
func (*reclaiming) Stop(context.Context, []string) error { return nil }
func (r *reclaiming) List(context.Context, string, []string) ([]Instance, error) {
	return r.made, nil
}

func TestTerminatedInstancesAreBelievedHoweverMany(t *testing.T) {
	engine := manual(t, Config{Broker: &reclaiming{}})
	must(engine.Provisioner().Add(background, MachineSpec{ID: "a"}, MachineSpec{ID: "b"}, MachineSpec{ID: "c"}))
	must(0, engine.Advance(2*time.Minute))
	equal(t, must(engine.Machines().Get(background, "a")).Readiness, ReadinessDown)
}
