// Package wire converts between Go structs and the library's JSON, so that the structs can have
// time.Time, time.Duration and zero values that mean "the default".
//
// A field's key is its name in snake_case, or the name itself in a struct that has a [Pascal]
// field. Zero fields are left out. A time is nanoseconds since the Unix epoch. A duration is
// nanoseconds, or milliseconds if its key ends in _ms. A field of bytes is base64. The tag
// `wire:"key,option"` gives another key, or "-" for none, and one of these options:
//
//	always  written even if zero
//	with=F  written even if zero, when the field F is not zero
//	not     a bool that holds the opposite of the JSON
//	null    a bool that stands for null
//	inline  a struct whose keys are those of the outer object
//	rest    a map that holds the keys that no field has
//	twin    a typed copy of what another field, or the rest, also holds: see twins.go
//	asread  a string that holds the JSON of the twins as they were read
package wire

import (
	"reflect"
	"regexp"
	"strings"
	"sync"
	"time"
)

// Pascal is the type of the blank field that marks a struct whose keys are its fields' names. It
// also rules out unkeyed literals and ==, so that the struct can gain any field.
type Pascal [0]func()

// A Field is a struct's field that has a place in JSON.
type Field struct {
	Key    string
	Option string
	Type   reflect.Type
	index  []int
}

var (
	timeType     = reflect.TypeFor[time.Time]()
	durationType = reflect.TypeFor[time.Duration]()
	bytesType    = reflect.TypeFor[[]byte]()
	initialisms  = strings.NewReplacer("MiB", "Mib", "MHz", "Mhz", "CPU", "Cpu")
	wordStart    = regexp.MustCompile(`([a-z0-9])([A-Z])`)
	known        sync.Map // reflect.Type to []Field
)

// SnakeCase gives the key of a Go name, such as memory_mib for MemoryMiB.
func SnakeCase(name string) string {
	return strings.ToLower(wordStart.ReplaceAllString(initialisms.Replace(name), "${1}_${2}"))
}

// Fields lists a struct's fields, with those of inline structs in their place.
func Fields(kind reflect.Type) []Field {
	if fields, ok := known.Load(kind); ok {
		return fields.([]Field)
	}
	var fields []Field
	pascal := kind.NumField() > 0 && kind.Field(0).Type == reflect.TypeFor[Pascal]()
	for i := range kind.NumField() {
		field := kind.Field(i)
		key, option, _ := strings.Cut(field.Tag.Get("wire"), ",")
		switch {
		case !field.IsExported() || key == "-":
			continue
		case option == "inline":
			for _, inner := range Fields(field.Type) {
				inner.index = append([]int{i}, inner.index...)
				fields = append(fields, inner)
			}
			continue
		case key == "" && pascal:
			key = field.Name
		case key == "":
			key = SnakeCase(field.Name)
			if field.Type == durationType || field.Type == reflect.PointerTo(durationType) {
				key += "_ms"
			}
		}
		fields = append(fields, Field{Key: key, Option: option, Type: field.Type, index: []int{i}})
	}
	known.Store(kind, fields)
	return fields
}

// Milliseconds rounds up, so that a short duration does not become zero, which often means "none".
func Milliseconds(d time.Duration) int64 {
	if d%time.Millisecond > 0 {
		return d.Milliseconds() + 1
	}
	return d.Milliseconds()
}
