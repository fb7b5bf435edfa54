package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fleetcore/fleetcore/go/internal/schema"
	"github.com/fleetcore/fleetcore/go/internal/wire"
)

// readers write the functions that copy a C struct into its Go namesake. They take the header's names
// from the schema's, so the package does not compile while C lacks a member or an enum's value.
type readers struct {
	*file
	defs   definitions
	needed []string // The structs and enums that have been met, in order.
}

// writeReaders writes a reader for a record, and for each struct that it holds.
func (d definitions) writeReaders(f *file, record string) error {
	f.line("// #include <fleetcore.h>\nimport \"C\"")
	r := readers{f, d, []string{record}}
	for i := 0; i < len(r.needed); i++ {
		if name := r.needed[i]; isEnum(d[name]) {
			r.writeWords(name)
		} else if err := r.writeReader(name); err != nil {
			return err
		}
	}
	return nil
}

func (r *readers) need(name string) {
	if !slices.Contains(r.needed, name) {
		r.needed = append(r.needed, name)
	}
}

// writeWords writes an enum's words, each at its number in C.
func (r *readers) writeWords(name string) {
	r.line("\nvar %sWords = []%s{", lowerFirst(name), schema.GoName(name))
	for _, word := range r.defs[name].Members() {
		r.line("C.FLEETCORE_%s: %q,", strings.ToUpper(wire.SnakeCase(name+schema.GoName(word.Key))), word.Key)
	}
	r.line("}")
}

func (r *readers) writeReader(name string) error {
	r.line("\nfunc (r *structReader) read%s(it *C.fleetcore_%s, record *%[1]s) {", schema.GoName(name), wire.SnakeCase(name))
	for _, member := range r.defs[name].Members() {
		if err := r.writeField(member); err != nil {
			return fmt.Errorf("%s.%s: %w", name, member.Key, err)
		}
	}
	r.line("}")
	return nil
}

var singular = strings.NewReplacer("sses ", "ss", "ies ", "y", "s ", "", " ", "")

func (r *readers) writeField(member schema.Member) error {
	field, source := "record."+schema.GoName(member.Key), "it."+member.Key
	count := singular.Replace(source+" ") + "_count"
	items := fmt.Sprintf("view(&%s, %s)", source, count)
	value, _ := member.Schema.Value()
	switch {
	case value.Items != nil:
		kind, _ := r.defs.goType("", value.Items, false) // The statement has the same error.
		item, err := r.statement("", value.Items, field+"[i]", "item")
		r.line("%s = listFor[%s](%s)\nfor i, item := range %s {\n%s\n}", field, kind, count, items, item)
		return err
	case value.AdditionalProperties != nil && value.AdditionalProperties.Kind() == "string":
		r.line("for _, pair := range %s {\nif %s == nil {\n%[2]s = map[string]string{}\n}", items, field)
		r.line("%s[C.GoString(pair.key)] = C.GoString(pair.value)\n}", field)
		return nil
	}
	statement, err := r.statement(member.Key, member.Schema, field, source)
	r.line("%s", statement)
	return err
}

// statement copies source, which is a C member or an item of one, to target. A struct is filled in place.
func (r *readers) statement(key string, of *schema.Schema, target, source string) (string, error) {
	expression, err := r.expression(key, of, source)
	value, _ := of.Value()
	if name := value.Name(); name != "JobId" && r.defs[name] != nil && r.defs[name].Kind() == "object" {
		r.need(name)
		return fmt.Sprintf("r.read%s(%s, &%s)", schema.GoName(name), source, target), err
	}
	return target + " = " + expression, err
}

// expression gives the Go value of a source that is no struct.
func (r *readers) expression(key string, of *schema.Schema, source string) (string, error) {
	kind, err := r.defs.goType(key, of, false)
	value, _ := of.Value()
	name, def := value.Name(), r.defs[value.Name()]
	switch {
	case err != nil:
		return "", err
	case kind == "*int" && key != "":
		return fmt.Sprintf("ptrIf(bool(it.has_%s), int(%s))", key, source), nil
	case strings.ContainsAny(kind, "*[") || kind == "any" || kind == "time.Duration":
		return "", fmt.Errorf("no rule reads a %s from C", kind)
	case kind == "string":
		return fmt.Sprintf("r.text(%s)", source), nil
	case kind == "time.Time":
		return fmt.Sprintf("timeAt(%s)", source), nil
	case kind == "JobID":
		return fmt.Sprintf("JobID{Namespace: r.text(%s_namespace), ID: r.text(%[1]s)}", source), nil
	case def != nil && isEnum(def):
		r.need(name)
		return fmt.Sprintf("wordAt(r, %sWords, C.uint32_t(%s))", lowerFirst(name), source), nil
	}
	return fmt.Sprintf("%s(%s)", kind, source), nil
}
