package fleetcore

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// everyMethod gives a call of each exported method of the engine, its nouns and the other values, with
// plausible arguments. Reflection finds them, so that a new one cannot be forgotten.
func everyMethod(engine *Engine, others ...any) map[string]func() error {
	samples := map[reflect.Type]reflect.Value{reflect.TypeFor[context.Context](): reflect.ValueOf(background)}
	for _, sample := range []any{webJob("2"), web, "own", roomy, MachineSpec{ID: "more"}, 2, DeploymentID(1),
		AllocationID(1), EvaluationID(1), HarvestDestroyed, Report{Allocation: 1, Status: ClientRunning}} {
		samples[reflect.TypeOf(sample)] = reflect.ValueOf(sample)
	}
	receivers := []reflect.Value{reflect.ValueOf(engine)}
	for _, other := range others {
		receivers = append(receivers, reflect.ValueOf(other))
	}
	calls := map[string]func() error{}
	for r := 0; r < len(receivers); r++ {
		for i := range receivers[r].NumMethod() {
			name, method := receivers[r].Type().Method(i).Name, receivers[r].Method(i)
			kind := method.Type()
			// These end the engine, or what is read from it.
			if name == "Close" || name == "Shutdown" || name == "ReportFailure" {
				continue
			}
			if out := kind.Out(0); out.Kind() == reflect.Struct && out.Field(0).Type == reflect.TypeOf(engine) {
				receivers = append(receivers, method.Call(nil)[0])
				continue
			}
			arguments := make([]reflect.Value, kind.NumIn())
			for a := range arguments {
				wanted := kind.In(a)
				if kind.IsVariadic() && a == len(arguments)-1 {
					wanted = wanted.Elem()
				}
				if arguments[a] = samples[wanted]; !arguments[a].IsValid() {
					arguments[a] = reflect.Zero(wanted)
				}
			}
			calls[fmt.Sprint(receivers[r].Type(), ".", name)] = func() error { return consume(method.Call(arguments)) }
		}
	}
	return calls
}

// consume runs iterators, closes subscriptions, and gives the error among a method's results.
func consume(results []reflect.Value) (err error) {
	if subscription, _ := results[0].Interface().(*Subscription); subscription != nil {
		return subscription.Close()
	}
	if results[0].Kind() == reflect.Func {
		for _, failure := range results[0].Seq2() {
			err, _ = failure.Interface().(error)
		}
		return err
	}
	err, _ = results[len(results)-1].Interface().(error)
	return err
}

func TestCloseRacesEveryMethodAndNoCallbackFollowsIt(t *testing.T) {
	for round := range 12 {
		var closed atomic.Bool
		config := fakes(func(_ context.Context, callback string) error {
			if closed.Load() {
				t.Errorf("%s ran after Close", callback)
			}
			return nil
		})
		config.ManualClock, config.DisableScheduler = round%3 == 1, round%3 == 2
		engine := start(t, config)
		must(0, provoke(engine))
		subscription := must(engine.Subscribe(background, Interest{}))
		calls := everyMethod(engine, subscription, config.Runner.(*fakeRunner).reporter, config.Broker.(*fakeBroker).completer)
		if len(calls) < 75 {
			t.Fatalf("only %d methods were found", len(calls))
		}

		var begun, ended sync.WaitGroup
		for name, call := range calls {
			begun.Add(1)
			ended.Add(1)
			go func() {
				defer ended.Done()
				begun.Done()
				for last := false; !last; runtime.Gosched() {
					last = closed.Load()
					var known *Error
					if err := call(); err != nil && (!errors.As(err, &known) || known.Kind == ErrPanic || known.Kind == ErrFailed) {
						t.Errorf("%s: %v", name, err)
					}
				}
			}()
		}
		begun.Wait()
		for range 4 {
			ended.Add(2)
			go func() { defer ended.Done(); must(0, engine.Shutdown(background)); closed.Store(true) }()
			go func() { defer ended.Done(); must(0, subscription.Close()) }()
		}
		ended.Wait()
	}
}

func TestEveryMethodAnswersAfterClose(t *testing.T) {
	engine := manual(t, Config{})
	must(engine.Machines().Register(background, "m", roomy))
	now, fleet := engine.Now(), engine.FleetID()
	must(0, engine.Close())

	equal(t, engine.Now(), now)
	equal(t, engine.FleetID(), fleet)
	equal(t, engine.Metrics().Machines, 1)
	equal(t, engine.Leadership().Leading, false)
	calls := everyMethod(engine)
	for _, name := range []string{"Now", "FleetID", "Metrics", "Leadership"} {
		delete(calls, "*fleetcore.Engine."+name)
	}
	for name, call := range calls {
		if err := call(); !errors.Is(err, ErrShutDown) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAHungCallbackIsNamedAndMayGoOnSafely(t *testing.T) {
	names := map[string]string{"Broker.Start": "start", "Runner.Start": "start", "Runner.Check": "check", "Journal.Append": "journal"}
	for callback, name := range names {
		for _, manualClock := range []bool{false, true} {
			t.Run(fmt.Sprint(callback, " manual=", manualClock), func(t *testing.T) {
				var armed atomic.Bool
				entered, release, afterwards := make(chan struct{}), make(chan struct{}), make(chan error, 1)
				var engine *Engine
				config := fakes(on(callback, func(ctx context.Context) error {
					if armed.CompareAndSwap(true, false) {
						close(entered)
						<-release
						_ = SetStatus(ctx, "still here")
						afterwards <- errorOf(engine.Jobs().Get(background, web))
					}
					return nil
				}))
				config.ManualClock = manualClock
				engine = start(t, config)
				armed.Store(true)
				go func() { _, _ = provoke(engine), engine.Advance(0) }()
				<-entered

				for range 2 {
					ctx, cancel := context.WithTimeout(background, 100*time.Millisecond)
					err := engine.Shutdown(ctx)
					cancel()
					fails(t, err, ErrTimedOut, name)
					fails(t, err, context.DeadlineExceeded, "deadline exceeded: shutdown is still waiting for ")
				}
				runtime.GC()
				close(release)
				if err := <-afterwards; !errors.Is(err, ErrShutDown) && !errors.Is(err, ErrReentrant) {
					t.Fatal(err)
				}
				<-engine.closed // Nobody has to close it again.
			})
		}
	}
}

func TestCloseCancelsCallbacksAndWakesWaiters(t *testing.T) {
	entered := make(chan struct{}, 2)
	engine := start(t, fakes(on("Runner.Start", func(ctx context.Context) error {
		entered <- struct{}{}
		<-ctx.Done()
		return ctx.Err()
	})))
	must(0, provoke(engine))
	subscription := must(engine.Subscribe(background, Interest{}))
	defer subscription.Close()
	woken := make(chan error)
	go func() { woken <- errorOf(engine.Jobs().Wait(background, web, 0)) }()
	go func() { woken <- consume([]reflect.Value{reflect.ValueOf(subscription.Events(background))}) }()
	<-entered
	must(0, engine.Close())
	fails(t, <-woken, ErrShutDown, "")
	fails(t, <-woken, ErrShutDown, "")
}

func TestAContextEndsANativeWait(t *testing.T) {
	engine := start(t, Config{DisableScheduler: true})
	subscription := must(engine.Subscribe(background, Interest{}))
	defer subscription.Close()
	for _, wait := range []func(context.Context) error{
		func(ctx context.Context) error { return errorOf(engine.Evaluations().Take(ctx)) },
		func(ctx context.Context) error { return errorOf(subscription.Next(ctx)) },
	} {
		ctx, cancel := context.WithTimeout(background, 20*time.Millisecond)
		err := wait(ctx)
		cancel()
		fails(t, err, context.DeadlineExceeded, "")
		fails(t, err, ErrTimedOut, "")
		ctx, cancel = context.WithCancel(background)
		time.AfterFunc(20*time.Millisecond, cancel)
		fails(t, wait(ctx), context.Canceled, "")
		fails(t, errorOf(engine.Jobs().Submit(ctx, webJob("never"))), ErrCancelled, "")
	}
	// A cancelled Take has taken nothing.
	commit := must(engine.Jobs().Submit(background, webJob("1")))
	equal(t, commit.JobVersion, 0)
	equal(t, must(engine.Evaluations().Take(background)).Evaluation.ID, commit.Evaluation)
}
