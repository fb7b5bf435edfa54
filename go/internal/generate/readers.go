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
	r.line("\nfunc read%s(it *C.fleetcore_%s, known *bool) (record %[1]s) {", schema.GoName(name), wire.SnakeCase(name))
	for _, member := range r.defs[name].Members() {
		if err := r.writeField(member); err != nil {
			return fmt.Errorf("%s.%s: %w", name, member.Key, err)
		}
	}
	r.line("return record\n}")
	return nil
}

var singular = strings.NewReplacer("sses ", "ss", "ies ", "y", "s ", "", " ", "")

func (r *readers) writeField(member schema.Member) error {
	field, source := "record."+schema.GoName(member.Key), "it."+member.Key
	items := fmt.Sprintf("view(&%s, %s_count)", source, singular.Replace(source+" "))
	value, _ := member.Schema.Value()
	switch {
	case value.Items != nil:
		item, err := r.expression("", value.Items, "item")
		r.line("for _, item := range %s {\n%s = append(%[2]s, %s)\n}", items, field, item)
		return err
	case value.AdditionalProperties != nil && value.AdditionalProperties.Kind() == "string":
		r.line("for _, pair := range %s {\nif %s == nil {\n%[2]s = map[string]string{}\n}", items, field)
		r.line("%s[C.GoString(pair.key)] = C.GoString(pair.value)\n}", field)
		return nil
	}
	expression, err := r.expression(member.Key, member.Schema, source)
	r.line("%s = %s", field, expression)
	return err
}

// expression gives the Go value of source, which is a C member or an item of one.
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
		return fmt.Sprintf("C.GoString(%s)", source), nil
	case kind == "time.Time":
		return fmt.Sprintf("timeAt(%s)", source), nil
	case kind == "JobID":
		return fmt.Sprintf("JobID{Namespace: C.GoString(%s_namespace), ID: C.GoString(%[1]s)}", source), nil
	case def != nil && isEnum(def):
		r.need(name)
		return fmt.Sprintf("wordAt(%sWords, C.uint32_t(%s), known)", lowerFirst(name), source), nil
	case def != nil && def.Kind() == "object":
		r.need(name)
		return fmt.Sprintf("read%s(%s, known)", kind, source), nil
	}
	return fmt.Sprintf("%s(%s)", kind, source), nil
}
