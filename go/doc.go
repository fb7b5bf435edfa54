// Package fleetcore is an orchestrator that you link instead of run: it provisions machines, places
// jobs on them and rolls out new versions safely, inside your process.
//
// [Open] gives an [Engine], whose calls are grouped by noun: [Jobs], [Deployments], [Allocations],
// [Services], [Variables], [Evaluations], [Machines] and [Provisioner].
// A command is atomic and answers once it is durable.
// [Engine.Events] follows what changes. The host supplies what it wants of [Broker], [Runner], [Vault]
// and [Journal], or chooses built-in ones in its [Config].
//
// # Conventions
//
// Every method may be called from any goroutine. One that takes a context returns when the context
// ends, with an error that matches the context's; a command that was cut short may still take effect.
// Errors match the Err values with [errors.Is], and are an [*Error] for [errors.As].
//
// Records are plain values, which outlive the engine. In what you fill in, a zero field means the
// default, and a field is a pointer where zero is a choice of its own: see [Ptr]. Text must be UTF-8
// without NUL.
//
// # Later versions
//
// Structs gain fields, so a literal must name its fields, and only [JobID], [Capacity], [Head],
// [Position], [Removed] and [Verdict] can be compared with ==. Types of words, such as [ClientStatus],
// gain values, and one that the package does not know arrives as it is: give a switch a default.
// An interface that a host implements never gains a method. [Reporter], [Completer] and
// [ClusterReporter] are the package's own and may, so a fake of one embeds the interface.
//
// # Callbacks
//
// The methods of a [Broker], [Runner], [Vault] or catalog run on the engine's threads, several at once. Their
// context ends when the engine cancels the call, when its time is up, and when the method returns.
// They may send commands and queries (see [EngineFrom]), but waiting for progress or events,
// advancing the clock and closing the engine are [ErrReentrant]. A [Journal] or log handler may not
// call the engine at all. A panic becomes an error. No callback may end its goroutine with
// [runtime.Goexit], as [testing.T.Fatal] does.
package fleetcore

// Ptr gives a pointer to a value, for the fields in which nil is the default and zero is zero.
func Ptr[T any](value T) *T { return &value }

// growing is the type of a blank field that rules out unkeyed literals and ==, so that its struct can
// gain any field. It stands first, where it takes no room.
type growing [0]func()

// keyed is like [growing] for a struct that stays comparable.
type keyed struct{}

// sealed is embedded in the interfaces that only this package implements, so that they can gain methods.
type sealed interface{ sealed() }
