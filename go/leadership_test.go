package fleetcore

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"
)

// A sharedJournal has a lease, whose time is that of the bids.
type sharedJournal struct {
	fakeJournal
	holder string
	until  time.Time
}

func (j *sharedJournal) Campaign(ctx context.Context, bid Bid) (term Term, err error) {
	err = j.locked(ctx, "Election.Campaign", func() error {
		running := bid.Now.Before(j.until)
		if !running {
			j.head.Epoch++
		}
		if term.Won = !running || bid.Epoch == j.head.Epoch; term.Won {
			j.holder, j.until = bid.Name, bid.Now.Add(bid.Lease)
		}
		term.Epoch, term.Leader = j.head.Epoch, j.holder
		return nil
	})
	return term, err
}

func (j *sharedJournal) Resign(ctx context.Context, epoch uint64) error {
	return j.locked(ctx, "Election.Resign", func() error {
		if epoch == j.head.Epoch {
			j.until = time.Time{}
		}
		return nil
	})
}

func (j *sharedJournal) Holder(_ context.Context, now time.Time) (term Term, err error) {
	if term.Epoch = j.head.Epoch; now.Before(j.until) {
		term.Leader = j.holder
	}
	return term, nil
}

func TestOnlookersLeaveTheLeadToTheController(t *testing.T) {
	journal := &sharedJournal{fakeJournal: fakeJournal{hook: on("", nil)}}
	open := func(runner RunnerKind, leadership LeadershipSettings) *Engine {
		return manual(t, Config{Journal: journal, RunnerKind: runner, Leadership: leadership})
	}
	open(RunnerNone, LeadershipSettings{Name: "first"})
	controller := open(RunnerSimulated, LeadershipSettings{Name: "controller"})
	must(controller.Jobs().Submit(background, webJob("1")))
	onlooker := open(RunnerNone, LeadershipSettings{Name: "onlooker"})
	equal(t, onlooker.Leadership(), Leadership{Name: "onlooker", Leader: "controller", Epoch: 2, Lacks: []Part{PartRunner}})

	must(0, controller.Close())
	equal(t, open(RunnerSimulated, LeadershipSettings{FollowOnly: true}).Leadership().Leading, false)
	equal(t, open(RunnerNone, LeadershipSettings{Drop: []Part{PartRunner}}).Leadership().Leading, true)
}

func isStale(engine *Engine) bool {
	ctx, stale := Marked(background)
	must(engine.Jobs().Get(ctx, web))
	return stale()
}

// handOver opens a leader and a follower, and has the second take over from the first.
func handOver(t *testing.T, config Config) {
	open := func(name string) *Engine {
		config.Leadership = LeadershipSettings{Name: name, Lease: time.Hour, Poll: 20 * time.Millisecond}
		engine, err := Open(background, config)
		if errors.Is(err, ErrDisabled) && os.Getenv("CI") != "true" {
			t.Skip("build with FEATURES=default")
		}
		must(0, err)
		t.Cleanup(func() { must(0, engine.Close()) })
		return engine
	}
	a, b := open("a"), open("b")
	equal(t, a.Leadership(), Leadership{Leading: true, Name: "a", Leader: "a", Epoch: 1})
	equal(t, b.Leadership(), Leadership{Name: "b", Leader: "a", Epoch: 1})

	must(a.Jobs().Submit(background, webJob("1")))
	await(t, b, func(event Event) bool { return event.Job != nil })
	equal(t, []bool{isStale(a), isStale(b)}, []bool{false, true})
	fails(t, errorOf(b.Jobs().Stop(background, web)), ErrNotLeader, "a leads")

	// The job's event shows that the subscription is open.
	for event, err := range b.Events(background, Interest{Since: new(Index)}) {
		if must(0, err); event.Job != nil {
			must(0, a.Close())
		} else if event.Notice != nil && event.Notice.Kind == NoticeElected {
			equal(t, event.Notice.Subject, "b")
			break
		}
	}
	equal(t, a.Leadership(), Leadership{Name: "a", Epoch: 1})
	equal(t, b.Leadership(), Leadership{Leading: true, Name: "b", Leader: "b", Epoch: 2})
	equal(t, isStale(b), false)
	must(b.Jobs().Stop(background, web))
}

func TestEnginesShareTheHostsJournal(t *testing.T) {
	journal := &sharedJournal{fakeJournal: fakeJournal{hook: on("", nil)}}
	handOver(t, Config{Journal: journal, RunnerKind: RunnerSimulated})
}

// A watchful runner notes its stops, and whether the engine leads as it is attached and detached.
type watchful struct {
	hosting
	met []string
}

func (w *watchful) Attach(reporter Reporter) {
	w.Reporter = reporter
	w.met = append(w.met, fmt.Sprint("attach ", w.IsLeading()))
}

func (w *watchful) Detach() { w.met = append(w.met, fmt.Sprint("detach ", w.IsLeading())) }

func (w *watchful) Stop(_ context.Context, it Assignment) error {
	w.met = append(w.met, fmt.Sprint("stop ", it.Allocation.ID))
	return nil
}

func TestARunnerKnowsWhenItIsDeposedAndALateStartIsUndone(t *testing.T) {
	journal, runner := &sharedJournal{fakeJournal: fakeJournal{hook: on("", nil)}}, &watchful{}
	engine := manual(t, Config{Journal: journal, Runner: runner})
	must(0, runner.ReportMachines(MachineReport{Machine: "a", Profile: roomy}))
	must(engine.Jobs().Submit(background, webJob("1")))
	must(0, engine.Advance(time.Second))
	must(engine.Allocations().Replace(background, 1))
	must(0, engine.Advance(time.Second))
	equal(t, []bool{must(runner.HasEnded(1)), must(runner.HasEnded(2)), must(runner.HasEnded(999))}, []bool{true, false, false})

	journal.until = time.Time{}
	must(0, engine.Advance(10*time.Second))
	must(0, runner.Report(Report{Allocation: 1, Status: ClientRunning}))
	must(0, engine.Advance(0))
	must(0, engine.Close())
	equal(t, runner.met, []string{"attach true", "stop 1", "detach false", "attach true", "stop 1", "detach true"})
	equal(t, runner.IsLeading(), false)
	fails(t, errorOf(runner.HasEnded(1)), ErrShutDown, "shut down")
}

func TestEnginesShareEtcd(t *testing.T) {
	url := os.Getenv("FLEETCORE_TEST_ETCD")
	if url == "" && os.Getenv("CI") != "true" {
		t.Skip("run it under tests/peers/with-etcd")
	}
	prefix := fmt.Sprint("/go/", time.Now().UnixNano())
	etcd := EtcdSettings{Endpoints: []string{url}, Prefix: prefix, RequestTimeout: time.Minute, DisableCompact: true}
	handOver(t, Config{JournalKind: JournalEtcd, Etcd: etcd})
}
