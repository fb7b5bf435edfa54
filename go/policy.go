package fleetcore

import (
	"time"

	"github.com/fleetcore/fleetcore/go/internal/wire"
)

// A HealthCheck says what makes an allocation healthy.
type HealthCheck string

// The ways to judge health.
const (
	HealthCheckChecks     HealthCheck = "checks"      // Its tasks run and its checks pass. The default.
	HealthCheckTaskStates HealthCheck = "task_states" // Its tasks run.
	HealthCheckManual     HealthCheck = "manual"      // Only the host says.
)

// An Update says how a new version of a group is rolled out.
type Update struct {
	_ wire.Pascal
	// MaxParallel is how many allocations are replaced at once; 1 by default. Zero replaces all,
	// without a deployment.
	MaxParallel     *int
	HealthCheck     HealthCheck
	MinHealthyTime  *time.Duration // How long an allocation must stay healthy; 10 seconds.
	HealthyDeadline time.Duration  // How long it has to get there; 5 minutes.
	// ProgressDeadline is how long the group may go without a new healthy allocation; 10 minutes by
	// default. With zero, the first unhealthy one fails the deployment.
	ProgressDeadline *time.Duration
	Canary           int           // How many extra allocations try the new version first.
	AutoRevert       bool          // Whether a failure restores the newest stable version.
	AutoPromote      bool          // Whether healthy canaries promote the deployment.
	Stagger          time.Duration // Paces nothing in a service job.

	// Above zero, these stand in for MaxParallel and Canary as shares of the count. The first is
	// rounded down to at least one, and the second up.
	MaxParallelPercent int
	CanaryPercent      int
	// MaxSurge is how many replacements start beside the allocations that they replace, each of which
	// stops only when its replacement is healthy. Above zero, it sets the pace in place of MaxParallel.
	MaxSurge        int
	MaxSurgePercent int      // The same as a share of the count, rounded up.
	Steps           []Step   // What a destructive update goes through, in order.
	Waves           *Waves   `wire:"Wave"` // Has a destructive update go through the machines in waves.
	After           []string // The groups that must be done before this one begins.
}

// Migrate says how a group leaves a draining machine. Its defaults are those of [Update].
type Migrate struct {
	_               wire.Pascal
	MaxParallel     *int
	HealthCheck     HealthCheck
	MinHealthyTime  *time.Duration
	HealthyDeadline time.Duration
}

// A RestartMode says what happens when a task has used up its restarts.
type RestartMode string

// The modes.
const (
	RestartFail  RestartMode = "fail"  // The allocation fails. The default.
	RestartDelay RestartMode = "delay" // The task waits for the interval to end.
)

// Restart says when a task that exits is started again on the same machine. In a batch or sysbatch
// job the defaults are 3 attempts in 24 hours.
type Restart struct {
	_               wire.Pascal
	Attempts        *int           // How many restarts are allowed in one interval; 2.
	Interval        time.Duration  // 30 minutes by default.
	Delay           *time.Duration // The wait before a restart; 15 seconds.
	Mode            RestartMode
	RenderTemplates bool
}

// A DelayFunction says how the wait before a reschedule grows.
type DelayFunction string

// The functions.
const (
	DelayExponential DelayFunction = "exponential" // The default.
	DelayConstant    DelayFunction = "constant"
	DelayFibonacci   DelayFunction = "fibonacci"
)

// Reschedule says when a failed allocation is replaced. In a batch job the default is one attempt in 24
// hours, after a constant 5 seconds. System and sysbatch jobs have none.
type Reschedule struct {
	_ wire.Pascal
	// Attempts is how many replacements are allowed in one Interval. If Unlimited is set, these two have
	// no default, so setting it to false and nothing else allows none.
	Attempts      int            `wire:",with=Unlimited"`
	Interval      time.Duration  `wire:",with=Unlimited"`
	Delay         *time.Duration // The first wait; 30 seconds.
	DelayFunction DelayFunction
	MaxDelay      *time.Duration // The longest wait; 1 hour.
	Unlimited     *bool          // True by default.
}

// Reconcile says which of the two stays when a machine returns with an allocation that has been replaced.
type Reconcile string

// The choices.
const (
	ReconcileBestScore       Reconcile = "best_score" // The default.
	ReconcileKeepOriginal    Reconcile = "keep_original"
	ReconcileKeepReplacement Reconcile = "keep_replacement"
	ReconcileLongestRunning  Reconcile = "longest_running"
)

// Disconnect says what becomes of a group's allocations while their machine is down. Its older
// spellings, such as MaxClientDisconnect, are in the group's Extra.
type Disconnect struct {
	_         wire.Pascal
	LostAfter time.Duration // For how long they are unknown, and may come back, before they are lost.
	Replace   *bool         // Whether they are replaced meanwhile; true by default.
	Reconcile Reconcile
	// StopOnClientAfter is how long the machine's agent may be cut off before it stops them. Their
	// replacements wait for that. It excludes LostAfter.
	StopOnClientAfter time.Duration
	Extra             Extra `wire:",rest"`
}
