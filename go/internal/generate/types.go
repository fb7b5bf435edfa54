package main

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/fleetcore/fleetcore/go/internal/schema"
	"github.com/fleetcore/fleetcore/go/internal/wire"
)

// definitions are the schemas' named types, by their names in Rust.
type definitions map[string]*schema.Schema

var (
	// builtIn are the definitions that get no type of their own.
	builtIn = map[string]string{"MachineId": "string", "Timestamp": "time.Time"}
	// numbers are Go's types for the formats of numbers.
	numbers = map[string]string{
		"uint16": "uint16", "uint32": "int", "int32": "int", "uint": "int", "uint64": "uint64", "int64": "int64",
		"double": "float64",
	}
)

func isEnum(def *schema.Schema) bool { return def.Kind() == "string" && len(def.OneOf) > 0 }

func (d definitions) writeTypes(f *file, declared map[string]schema.Declaration) error {
	f.line(`import "time"`)
	for _, rustName := range slices.Sorted(maps.Keys(d)) {
		def, name := d[rustName], schema.GoName(rustName)
		if existing, ok := declared[name]; ok && !existing.IsGenerated || builtIn[rustName] != "" {
			continue
		}
		switch {
		case isEnum(def):
			writeEnum(f, name, def)
		case def.Kind() == "integer":
			f.comment(name+" "+lowerFirst(def.Description)+" Zero is none.", def)
			f.line("type %s %s", name, numbers[def.Format])
		case def.Kind() == "object":
			if err := d.writeStruct(f, name, def); err != nil {
				return err
			}
		default:
			return fmt.Errorf("no rule gives the type %s: declare it by hand", name)
		}
	}
	return nil
}

// writeEnum names the constants after the type, less any Status or Kind: ClientRunning, TopicJobs.
func writeEnum(f *file, name string, def *schema.Schema) {
	f.comment(name+" is "+lowerFirst(def.Description), def)
	f.line("type %s string\n\n// The values of [%[1]s].\nconst (", name)
	prefix := strings.TrimSuffix(strings.TrimSuffix(name, "Status"), "Kind")
	for _, word := range def.Members() {
		f.comment(word.Description, def)
		f.line("%s%s %s = %q", prefix, schema.GoName(word.Key), name, word.Key)
	}
	f.line(")")
}

func (d definitions) writeStruct(f *file, name string, def *schema.Schema) error {
	f.comment(name+" is "+lowerFirst(def.Description), def)
	f.line("type %s struct {", name)
	if name == "Removed" { // The package promises that it can be compared.
		f.line("_ keyed")
	} else {
		f.line("_ growing")
	}
	inVariants := false
	for _, member := range def.Members() {
		if name == "Event" && member.Key == "completed" { // Go makes no non-blocking call.
			continue
		}
		if member.IsVariant && !inVariants {
			inVariants = true
			f.line("\n// One of the following is set, unless only a newer library knows this kind.\n")
		}
		field, err := d.field(member)
		if err != nil {
			return fmt.Errorf("%s.%s: %w: declare the struct by hand", name, member.Key, err)
		}
		f.comment(member.Description, def)
		f.line("%s", field)
	}
	f.line("}")
	return nil
}

// field gives a member's declaration, with a tag if the wire package would not find its key.
func (d definitions) field(member schema.Member) (string, error) {
	if member.Schema == nil {
		return "", errors.New("the variant has no value")
	}
	kind, err := d.goType(member.Key, member.Schema, member.IsVariant)
	name := schema.GoName(member.Key)
	key := wire.SnakeCase(name)
	if strings.HasSuffix(kind, "time.Duration") {
		name = schema.GoName(strings.TrimSuffix(strings.TrimSuffix(member.Key, "_ms"), "_ns"))
		key = wire.SnakeCase(name) + "_ms"
	}
	if key != member.Key {
		return fmt.Sprintf("%s %s `wire:%q`", name, kind, member.Key), err
	}
	return name + " " + kind, err
}

// goType gives the type of the value at a key. An optional one is a pointer, unless its zero value
// can stand for none, as that of an id, a time or a text can.
func (d definitions) goType(key string, of *schema.Schema, optional bool) (string, error) {
	value, nullable := of.Value()
	pointer := ""
	if optional || nullable {
		pointer = "*"
	}
	if name := value.Name(); name != "" {
		switch {
		case builtIn[name] != "":
			return builtIn[name], nil
		case d[name].Kind() == "object" && name != "JobId":
			return pointer + schema.GoName(name), nil
		}
		return schema.GoName(name), nil
	}
	switch kind := value.Kind(); {
	case kind == "":
		return "any", nil
	case kind == "string":
		return "string", nil
	case kind == "boolean":
		return pointer + "bool", nil
	case value.Format == "uint64" && (key == "index" || strings.HasSuffix(key, "_index")):
		return "Index", nil
	case value.Format == "uint64" && (strings.HasSuffix(key, "_ms") || strings.HasSuffix(key, "_ns")):
		return pointer + "time.Duration", nil
	case numbers[value.Format] != "":
		return pointer + numbers[value.Format], nil
	case value.Items != nil:
		item, err := d.goType("", value.Items, false)
		return "[]" + item, err
	case value.Properties != nil: // A variant's fields, whose struct is declared by hand.
		return pointer + schema.GoName(key), nil
	case value.AdditionalProperties != nil:
		item, err := d.goType("", value.AdditionalProperties, false)
		return "map[string]" + item, err
	}
	return "", fmt.Errorf("no rule gives a type for this %s", value.Kind())
}

// code matches rustdoc's `code`, [`Link`] and [`Link`](path).
var code = regexp.MustCompile("\\[?`([^`]*)`(?:\\](?:\\([^)]*\\))?)?")

// comment writes Rust's documentation of a type or its member, with Go's names for that type's fields.
func (f *file) comment(text string, of *schema.Schema) {
	text = strings.ReplaceAll(text, "Its `Debug`", "Printing it")
	text = code.ReplaceAllStringFunc(text, func(marked string) string {
		name := code.FindStringSubmatch(marked)[1]
		switch {
		case of.Properties[name] != nil:
			return schema.GoName(name)
		case marked[0] == '[':
			return name
		}
		return marked
	})
	if text != "" {
		f.line("// %s", strings.ReplaceAll(text, "\n", "\n// "))
	}
}

func lowerFirst(text string) string {
	first := min(1, len(text))
	return strings.ToLower(text[:first]) + text[first:]
}
