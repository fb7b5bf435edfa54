package fleetcore

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/fleetcore/fleetcore/go/internal/schema"
	"github.com/fleetcore/fleetcore/go/internal/wire"
)

// This test compares the package's types with the schemas of the library's JSON, which also have the
// fields that no answer in a test happens to show, and those that are only read.

// documentTypes are the Go types of the schemas' documents. A generated one needs no entry.
var documentTypes = map[string]any{
	"Config": Config{}, "Interest": Interest{}, "Filter": Filter{}, "Job": Job{}, "Report": Report{}, "Plan": Plan{},
	"PoolSpec": PoolSpec{}, "MachineSpec": MachineSpec{}, "ConstraintRules": ConstraintRules{}, "Image": Image{}, "Agent": Agent{},
	"Definition": Definition{}, "ApplicationUpdate": ApplicationUpdate{}, "Caller": Caller{}, "StatusReport": StatusReport{},
	"ServiceReport": ServiceReport{}, "UnitsReport": UnitsReport{}, "NewUnit": NewUnit{}, "ClusterReport": ClusterReport{},
	"BootstrapRequest": BootstrapRequest{}, "Correction": Correction{}, "Position": Position{}, "Dispatch": Dispatch{},
	"LogRequest": LogRequest{}, "RenderRequest": RenderRequest{}, "NameFilter": NameFilter{}, "ServiceInstanceFilter": ServiceInstanceFilter{},
	"ExecutorSettings": ExecutorSettings{},

	"Changes": Changes{}, "Commit": Commit{}, "Page": Page[Allocation]{}, "Assignments": Assignments{}, "DryRun": DryRun{},
	"Lease": Lease{}, "Planned": Planned{}, "Inquiry": Inquiry{}, "Strays": Strays{}, "Launch": Launch{}, "Wanted": Wanted{},
	"Sweep": Sweep{}, "ProvisionerStatus": ProvisionerStatus{}, "Leadership": Leadership{}, "Metrics": Metrics{},
	"Recovery": Recovery{}, "Owner": Owner{}, "Workload": Workload{}, "Watch": Watch{}, "Answer": Answer[UnitsUpdate]{},
	"BootstrapProgress": BootstrapProgress{}, "Bootstrapped": Bootstrapped{}, "BootstrapFound": BootstrapFound{},
	"LogChunk": LogChunk{}, "NamePage": NamePage[VariableSummary]{},
}

// leftOut is the one key that Go lacks: it has goroutines in place of non-blocking calls.
const leftOut = "Event.completed"

// A comparison walks Go types beside their schemas.
type comparison struct {
	*testing.T
	defs map[string]*schema.Schema
	// The keys or words that the library has for each Go type, in what it reads or what it writes.
	library map[reflect.Type][]string
	// The definitions that the walk has reached, each of which has a Go type.
	reached map[string]bool
}

// jsonKind gives the JSON type that the wire package makes of a Go type.
func jsonKind(kind reflect.Type) string {
	zero := reflect.Zero(kind)
	switch {
	case kind == reflect.TypeFor[time.Time]() || zero.CanInt() || zero.CanUint():
		return "integer"
	case zero.CanFloat():
		return "number"
	case kind == reflect.TypeFor[[]byte]():
		return "string"
	}
	return map[reflect.Kind]string{
		reflect.String: "string", reflect.Bool: "boolean", reflect.Slice: "array", reflect.Array: "array",
		reflect.Map: "object", reflect.Struct: "object",
	}[kind.Kind()]
}

func (c comparison) walk(path string, kind reflect.Type, of *schema.Schema) {
	of, _ = of.Value()
	if name := of.Name(); name != "" {
		of, c.reached[name] = c.defs[name], true
	}
	if kind.Kind() == reflect.Pointer {
		kind = kind.Elem()
	}
	if jsonKind(kind) != of.Kind() {
		c.Errorf("%s is a %s in Go, and of the type %q in the library's JSON", path, kind, of.Kind())
		return
	}
	if _, known := c.library[kind]; !known && kind.PkgPath() == reflect.TypeFor[Job]().PkgPath() {
		c.library[kind] = nil // Go may not have words where the library has none.
	}
	for _, member := range of.Members() {
		c.library[kind] = append(c.library[kind], member.Key)
		if member.Schema != nil && kind.Kind() == reflect.Struct {
			c.walkField(kind, member)
		}
	}
	for _, inner := range append([]*schema.Schema{of.Items, of.AdditionalProperties}, of.PrefixItems...) {
		if inner != nil && kind.Kind() != reflect.Struct {
			c.walk(path+"[]", kind.Elem(), inner)
		}
	}
}

// walkField walks the first field with a member's key. A second one, or a bool that stands for null,
// is another way to write the same value.
func (c comparison) walkField(kind reflect.Type, member schema.Member) {
	for _, field := range wire.Fields(kind) {
		if field.Key == member.Key && field.Option != "null" {
			c.walk(kind.Name()+"."+field.Key, field.Type, member.Schema)
			return
		}
	}
}

// goKeys gives a struct's keys, or the words of any other type.
func goKeys(kind reflect.Type, declared map[string]schema.Declaration) (keys []string) {
	if kind.Kind() != reflect.Struct {
		return declared[kind.Name()].Words
	}
	for _, field := range wire.Fields(kind) {
		// A twin's key is another field's, or is among the rest, which the schemas do not describe.
		if !slices.Contains([]string{"rest", "twin", "asread"}, field.Option) {
			keys = append(keys, field.Key)
		}
	}
	return keys
}

func TestGoKnowsEveryKeyAndWordOfTheLibrarysJSON(t *testing.T) {
	declared, library := must(schema.Declarations(".")), map[reflect.Type][]string{}
	for _, file := range []string{"input.json", "output.json"} {
		root := must(schema.Load(".", file))
		c := comparison{t, root.Defs, library, map[string]bool{}}
		for _, document := range root.AnyOf {
			if value, listed := documentTypes[document.Name()]; listed {
				c.walk(document.Name(), reflect.TypeOf(value), document)
			}
		}
		for name := range root.Defs {
			if !c.reached[name] && !declared[schema.GoName(name)].IsGenerated {
				t.Errorf("no Go type stands for %s of %s: add its field, or its entry in documentTypes", name, file)
			}
		}
	}
	for kind, wanted := range library {
		keys := goKeys(kind, declared)
		for _, key := range slices.Compact(slices.Sorted(slices.Values(wanted))) {
			if slices.Contains(keys, key) == (kind.Name()+"."+key == leftOut) {
				t.Errorf("%s must either have %q or be listed as without it", kind, key)
			}
		}
		for _, key := range keys {
			if !slices.Contains(wanted, key) {
				t.Errorf("%s has %q, which the library has not", kind, key)
			}
		}
	}
	equal(t, len(library) > 150, true)
}
