package fleetcore

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/cgo"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/fleetcore/fleetcore/go/internal/heap"
)

// alone runs the test again in a process of its own, and says whether this is that process.
func alone(t *testing.T) bool {
	if os.Getenv("FLEETCORE_TEST_ALONE") != "" {
		return true
	}
	child := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	// What glibc caches for each thread would count as memory in use.
	child.Env = append(os.Environ(), "FLEETCORE_TEST_ALONE=1", "GLIBC_TUNABLES=glibc.malloc.tcache_count=0")
	output, err := child.CombinedOutput()
	t.Logf("%s", output)
	must(0, err)
	contains(t, string(output), "--- PASS: "+t.Name())
	return false
}

type usage struct{ threads, descriptors, goroutines, goHeap, nativeHeap int }

func measure() usage {
	debug.FreeOSMemory()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return usage{len(must(os.ReadDir("/proc/self/task"))), len(must(os.ReadDir("/proc/self/fd"))),
		runtime.NumGoroutine(), int(stats.HeapAlloc), heap.InUse()}
}

func cycle(t *testing.T, number int) {
	config := fakes(calm)
	config.Workers, config.ScoringThreads = 2, 1
	if number%100 == 0 {
		config.Journal, config.JournalKind, config.File.Path = nil, JournalFile, filepath.Join(t.TempDir(), "store")
	}
	engine := must(Open(background, config))
	ctx, cancel := context.WithCancel(background)
	defer cancel()
	subscription := must(engine.Subscribe(ctx, Interest{}))
	must(0, provoke(engine))
	must(subscription.Next(ctx))
	must(0, errors.Join(engine.Close(), subscription.Close()))
	config.Workers = 101
	fails(t, errorOf(Open(ctx, config)), ErrLimit, "workers")
}

func TestAThousandCyclesLeakNothing(t *testing.T) {
	if !alone(t) {
		return
	}
	for number := range 50 {
		cycle(t, number)
	}
	before, first := measure(), cgo.NewHandle(nil)
	for number := range 1000 {
		cycle(t, number)
	}
	after, last := measure(), cgo.NewHandle(nil)
	t.Logf("before %+v, after %+v", before, after)

	// The Go runtime keeps a few threads and caches. A leak would be a thousand of something.
	if after.threads > before.threads+16 || after.descriptors > before.descriptors || after.goroutines > before.goroutines+2 ||
		after.goHeap > before.goHeap+256<<10 || after.nativeHeap > before.nativeHeap+32<<10 {
		t.Error("something leaks")
	}
	for handle := first + 1; handle < last; handle++ {
		func() {
			defer func() { _ = recover() }() // A handle that was deleted panics.
			t.Errorf("a handle still holds a %T", handle.Value())
		}()
	}
}

func TestAClosedPipeOrSocketRaisesNoSIGPIPE(t *testing.T) {
	if !alone(t) {
		return
	}
	pipe, sockets := make([]int, 2), must(syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0))
	must(0, errors.Join(syscall.Pipe(pipe), syscall.Close(pipe[0]), syscall.Close(sockets[0])))
	raised := make(chan os.Signal, 4)
	signal.Notify(raised, syscall.SIGPIPE, syscall.SIGWINCH)

	var writes atomic.Int32
	for _, manualClock := range []bool{false, true} {
		config := fakes(func(_ context.Context, callback string) error {
			if strings.HasSuffix(callback, ".Start") || callback == "Journal.Append" {
				for _, broken := range []int{pipe[1], sockets[1]} {
					if _, err := syscall.Write(broken, []byte("x")); err == syscall.EPIPE {
						writes.Add(1)
					}
				}
			}
			return nil
		})
		config.ManualClock = manualClock
		engine := start(t, config)
		must(0, provoke(engine))
		if manualClock {
			must(0, engine.Advance(0))
		}
		equal(t, must(engine.Jobs().Wait(background, web, 0)).Status, DeploymentSuccessful)
		must(0, engine.Close())
	}
	equal(t, writes.Load() >= 8, true)
	// Go delivers the lower number first, so a SIGPIPE would precede this.
	must(0, syscall.Kill(os.Getpid(), syscall.SIGWINCH))
	equal(t, <-raised, os.Signal(syscall.SIGWINCH))
	// The host's own writes still raise it.
	_, _ = syscall.Write(pipe[1], []byte("x"))
	equal(t, <-raised, os.Signal(syscall.SIGPIPE))
}

func TestSeveralEnginesKeepApart(t *testing.T) {
	var fleets sync.Map
	var all sync.WaitGroup
	for number := range 6 {
		engine, job := start(t, simulated), webJob(fmt.Sprint(number))
		all.Add(1)
		go func() {
			defer all.Done()
			must(engine.Provisioner().Add(background, MachineSpec{ID: "m"}))
			must(engine.Jobs().Submit(background, job))
			deployment, versions := must(engine.Jobs().Wait(background, web, 0)), must(engine.Jobs().Versions(background, web))
			_, shared := fleets.LoadOrStore(engine.FleetID(), true)
			if shared || deployment.Status != DeploymentSuccessful || len(versions) != 1 ||
				versions[0].Job.Groups[0].Tasks[0].Env["VERSION"] != fmt.Sprint(number) {
				t.Errorf("engine %d has %+v and %+v", number, deployment, versions)
			}
			must(0, engine.Close())
		}()
	}
	all.Wait()
}

func TestAProcessThatACallbackStartsHasOnlySIGPIPEAndSIGXFSZBlocked(t *testing.T) {
	var seen sync.Map
	config := fakes(func(_ context.Context, callback string) error {
		if _, again := seen.LoadOrStore(callback, ""); !again {
			mask := must(exec.Command("grep", "SigBlk", "/proc/self/status").Output())
			seen.Store(callback, fmt.Sprint(strings.Fields(string(mask))[1], " ", exec.Command("sh", "-c", "kill -TERM $$").Run()))
		}
		return nil
	})
	engine := start(t, config)
	// Those ran on the thread of Open.
	seen.Delete("Journal.Append")
	seen.Delete("Logger")
	must(0, provoke(engine))
	must(engine.Jobs().Wait(background, web, 0))
	must(0, engine.Close())
	for _, callback := range []string{"Runner.Start", "Runner.Detach", "Journal.Append", "Logger"} {
		got, _ := seen.Load(callback)
		equal(t, fmt.Sprint(callback, ": ", got), callback+": 0000000001001000 signal: terminated")
	}
}
