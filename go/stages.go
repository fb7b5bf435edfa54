package fleetcore

import (
	"time"

	"github.com/fleetcore/fleetcore/go/internal/wire"
)

// A Step is one step of a rollout. Exactly one of its fields is set. After the last step, the rest
// of the group rolls.
type Step struct {
	_ wire.Pascal
	// Percent brings this share of the count, rounded up, to the new version, and asks for as much
	// of the traffic.
	Percent  int
	Bake     time.Duration // Waits this long.
	Analysis *Analysis     // Asks the [Analyzer].
	Approval bool          // Waits for a promotion.
}

// An Analysis says what a step asks the [Analyzer], and how it counts the answers.
type Analysis struct {
	_           wire.Pascal
	Name        string            // Tells the analyzer what to measure.
	Args        map[string]string // Passed to the analyzer.
	Interval    time.Duration     // The wait before each question; 1 minute.
	Timeout     time.Duration     // How long an answer may take before it is an error; 30 seconds.
	Passes      int               // How many passes end the step; 1.
	MaxFailures int               // How many failures it bears.
	MaxErrors   *int              // How many errors it bears; 2.
}

// Waves roll a group out on the machines with one value of an attribute at a time.
type Waves struct {
	_         wire.Pascal
	Attribute string        // A reference; ${attr.zone} by default.
	Order     []string      // The values that go first. The others follow alphabetically.
	Bake      time.Duration // The wait between two waves.
}

// StepProgress says where a group is among its steps.
type StepProgress struct {
	_      growing
	Number int // From 1. It is 0 before the first step, and Total+1 after the last.
	Total  int
	Kind   StepKind
	// TrafficPercent is the share of the group's traffic that the deployment's version is meant to
	// get. It is zero once the deployment has failed or is cancelled.
	TrafficPercent int
	Target         int       // How many allocations may run that version.
	DueAt          time.Time // When the bake ends, or the analyzer is asked next.
	// The analyzer's answers in this step, and what it said last or why a bake stands still.
	Passes, Failures, Waits, Errors int
	Reason                          string
}

// WaveProgress says where a group is among its waves.
type WaveProgress struct {
	_      growing
	Number int // From 1. It and Total are 0 before the first wave.
	Total  int
	Status WaveStatus
	Value  *string   // The attribute's value on its machines; nil if they lack it.
	DueAt  time.Time // When the bake ends.
}

// A PlannedWave is one wave of a rollout that is to come.
type PlannedWave struct {
	_     growing
	Value *string // The attribute's value on its machines; nil if they lack it.
	Count int     // How many allocations it would replace.
}
