package fleetcore

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fleetcore/fleetcore/go/internal/wire"
)

func TestMain(m *testing.M) {
	wire.Strict.Store(true)
	os.Exit(m.Run())
}

var (
	background = context.Background()
	web        = JobID{ID: "web"}
	roomy      = Profile{Drivers: []string{"exec"}, Capacity: Capacity{CPUMHz: 4000, MemoryMiB: 8192, DiskMiB: 10240}}
	simulated  = Config{BrokerKind: BrokerSimulated, RunnerKind: RunnerSimulated}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func contains(t *testing.T, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Fatalf("%q lacks %q", text, part)
	}
}

func fails(t *testing.T, err, kind error, part string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got the error %v, want %v", err, kind)
	}
	contains(t, err.Error(), part)
}

func start(t *testing.T, config Config) *Engine {
	t.Helper()
	engine := must(Open(background, config))
	t.Cleanup(func() { must(0, engine.Close()) })
	return engine
}

func manual(t *testing.T, config Config) *Engine {
	config.ManualClock = true
	return start(t, config)
}

func webJob(version string) Job {
	task := Task{Name: "server", Driver: "exec", Env: map[string]string{"VERSION": version}}
	update := Update{MinHealthyTime: new(time.Duration), MaxParallel: Ptr(2)}
	return Job{ID: "web", Groups: []Group{{Name: "app", Count: 2, Update: update, Tasks: []Task{task}}}}
}

// await gives the first record or notice that is wanted.
func await(t *testing.T, engine *Engine, wanted func(Event) bool) Event {
	t.Helper()
	for event, err := range engine.Events(background, Interest{Since: new(Index)}) {
		if must(0, err); wanted(event) {
			return event
		}
	}
	panic("the events ended without an error")
}

// A hook runs at the start of every callback of the fakes, which fails with its error.
type hook func(ctx context.Context, callback string) error

// on gives a hook for one callback.
func on(name string, run func(context.Context) error) hook {
	return func(ctx context.Context, callback string) error {
		if callback != name {
			return nil
		}
		return run(ctx)
	}
}

// fakes gives a configuration with every callback that there is.
func fakes(before hook) Config {
	return Config{
		Broker:  &fakeBroker{hook: before, instances: map[string]Instance{}},
		Runner:  &fakeRunner{hook: before},
		Journal: &fakeJournal{hook: before},
		Images:  fakeCatalog{before},
		Agents:  fakeCatalog{before},
		Logger:  slog.New(fakeHandler{hook: before}),
	}
}

// provoke asks for work that needs every callback of a broker, catalog and runner but Stop.
func provoke(engine *Engine) error {
	specs := []MachineSpec{{ID: "m", Placement: "rack=1", Constraints: "cores=2"}, {ID: "old", Instance: &Instance{ID: "i-old"}}}
	return errors.Join(errorOf(engine.Provisioner().Add(background, specs...)),
		errorOf(engine.Machines().Register(background, "own", roomy)),
		errorOf(engine.Jobs().Submit(background, webJob("1"))))
}

type fakeBroker struct {
	hook
	completer Completer
	mu        sync.Mutex
	instances map[string]Instance
	launch    Launch
}

func (b *fakeBroker) Start(ctx context.Context, launch Launch) (Instance, error) {
	err := b.hook(ctx, "Broker.Start")
	b.mu.Lock()
	defer b.mu.Unlock()
	b.launch = launch
	instance := Instance{ID: "i-" + launch.Machine, Tags: launch.Tags, Hardware: Hardware{Cores: 2}}
	if err == nil {
		b.instances[instance.ID] = instance
	}
	return instance, err
}

func (b *fakeBroker) Stop(ctx context.Context, ids []string) error {
	if err := b.hook(ctx, "Broker.Stop"); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.instances, func(id string, _ Instance) bool { return slices.Contains(ids, id) })
	return nil
}

func (b *fakeBroker) List(ctx context.Context, _ string, _ []string) ([]Instance, error) {
	err := b.hook(ctx, "Broker.List")
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Values(b.instances)), err
}

func (b *fakeBroker) Zones(ctx context.Context) ([]Zone, error) {
	return []Zone{{Name: "a"}, {Name: "b"}, {Name: "c", Unavailable: true}}, b.hook(ctx, "Broker.Zones")
}

func (b *fakeBroker) InstanceZones(ctx context.Context, ids []string) (map[string]string, error) {
	return map[string]string{ids[0]: "a"}, b.hook(ctx, "Broker.InstanceZones")
}

func (b *fakeBroker) DeriveZones(ctx context.Context, _ Launch) ([]string, error) {
	return []string{"b"}, b.hook(ctx, "Broker.DeriveZones")
}

func (b *fakeBroker) InstanceTypes(ctx context.Context) ([]InstanceType, error) {
	types := []InstanceType{{Name: "small", Cores: 1, MemoryMiB: 2048, Cost: 1}, {Name: "large", Cores: 2, MemoryMiB: 4096, Cost: 2}}
	return types, b.hook(ctx, "Broker.InstanceTypes")
}

func (b *fakeBroker) ConstraintRules() ConstraintRules {
	_ = b.hook(background, "Broker.ConstraintRules")
	return ConstraintRules{Defaults: "mem=1G"}
}

func (b *fakeBroker) Region() string     { _ = b.hook(background, "Broker.Region"); return "north" }
func (b *fakeBroker) Attach(c Completer) { _ = b.hook(background, "Broker.Attach"); b.completer = c }
func (b *fakeBroker) Detach()            { _ = b.hook(background, "Broker.Detach") }

type fakeRunner struct {
	hook
	reporter Reporter
}

func (r *fakeRunner) Start(ctx context.Context, _ Assignment) error {
	return r.hook(ctx, "Runner.Start")
}
func (r *fakeRunner) Stop(ctx context.Context, _ Assignment) error { return r.hook(ctx, "Runner.Stop") }
func (r *fakeRunner) Attach(to Reporter)                           { _ = r.hook(background, "Runner.Attach"); r.reporter = to }
func (r *fakeRunner) Detach()                                      { _ = r.hook(background, "Runner.Detach") }

func (r *fakeRunner) Check(ctx context.Context, _ Job) []Problem {
	if err := r.hook(ctx, "Runner.Check"); err != nil {
		return []Problem{{Path: "TaskGroups[0]", Message: err.Error()}}
	}
	return nil
}

type fakeCatalog struct{ hook }

func (c fakeCatalog) Images(ctx context.Context, wanted Wanted) ([]Image, error) {
	return []Image{{ID: "image-" + wanted.Region}}, c.hook(ctx, "Images")
}

func (c fakeCatalog) Agent(ctx context.Context, _ Wanted) (*Agent, error) {
	return &Agent{Version: "7", URL: "file:///agent", SHA256: "ab"}, c.hook(ctx, "Agent")
}

type fakeHandler struct {
	slog.Handler
	hook
}

func (fakeHandler) Enabled(context.Context, slog.Level) bool          { return true }
func (h fakeHandler) Handle(ctx context.Context, _ slog.Record) error { return h.hook(ctx, "Logger") }

type fakeJournal struct {
	hook
	mu      sync.Mutex
	head    Head
	batches []Batch
}

func (j *fakeJournal) locked(ctx context.Context, callback string, run func() error) error {
	if err := j.hook(ctx, callback); err != nil {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	return run()
}

func (j *fakeJournal) Claim(ctx context.Context) (head Head, err error) {
	err = j.locked(ctx, "Journal.Claim", func() error { j.head.Epoch++; head = j.head; return nil })
	return head, err
}

func (j *fakeJournal) Head(ctx context.Context) (head Head, err error) {
	err = j.locked(ctx, "Journal.Head", func() error { head = j.head; return nil })
	return head, err
}

func (j *fakeJournal) Read(ctx context.Context, from uint64) (batches []Batch, err error) {
	err = j.locked(ctx, "Journal.Read", func() error {
		batches = slices.DeleteFunc(slices.Clone(j.batches), func(batch Batch) bool { return batch.Number < from })
		return nil
	})
	return batches, err
}

func (j *fakeJournal) Append(ctx context.Context, batch Batch) error {
	return j.locked(ctx, "Journal.Append", func() error {
		if batch.Epoch != j.head.Epoch {
			return ErrFenced
		}
		j.head.Number, j.batches = batch.Number, append(j.batches, batch)
		return nil
	})
}

func (j *fakeJournal) Trim(ctx context.Context, _, before uint64) error {
	return j.locked(ctx, "Journal.Trim", func() error {
		j.batches = slices.DeleteFunc(j.batches, func(batch Batch) bool { return batch.Number < before })
		return nil
	})
}
