package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// ReadDocument is [Unmarshal] for a file that a person wrote. It allows a byte order mark, and refuses
// unknown keys and text after the end. Its errors quote no text value, which may be a secret.
func ReadDocument(text string, target any) error {
	document := []byte(strings.TrimPrefix(text, "\ufeff"))
	var syntax *json.SyntaxError
	if errors.As(json.Unmarshal(document, new(json.RawMessage)), &syntax) {
		line := 1 + bytes.Count(document[:max(syntax.Offset-1, 0)], []byte("\n"))
		return fmt.Errorf("line %d is not valid JSON", line)
	}
	var tree any
	if err := Unmarshal(string(document), &tree); err != nil {
		return err
	}
	value := reflect.ValueOf(target).Elem()
	tree, err := conform(tree, value.Type())
	if err != nil {
		return err
	}
	return decode(tree, value, "")
}

// conform refuses the keys that kind has no field for. A word that stands for a null field, as the
// library reads it, becomes an object with that key.
func conform(tree any, kind reflect.Type) (_ any, err error) {
	for kind.Kind() == reflect.Pointer {
		kind = kind.Elem()
	}
	switch tree := tree.(type) {
	case string:
		if field, known := fieldOf(kind, tree); known && field.Option == "null" {
			return map[string]any{tree: nil}, nil
		}
	case []any:
		for i := 0; kind.Kind() == reflect.Slice && i < len(tree); i++ {
			if tree[i], err = conform(tree[i], kind.Elem()); err != nil {
				return nil, fmt.Errorf("[%d]: %w", i, err)
			}
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(tree)) {
			field, known := fieldOf(kind, key)
			if !known {
				return nil, fmt.Errorf("unknown key %q", key)
			}
			if tree[key], err = conform(tree[key], field.Type); err != nil {
				return nil, fmt.Errorf("%s: %w", key, err)
			}
		}
	}
	return tree, nil
}

func fieldOf(kind reflect.Type, key string) (Field, bool) {
	if kind.Kind() == reflect.Map {
		return Field{Type: kind.Elem()}, true
	}
	if kind.Kind() == reflect.Struct {
		for _, field := range Fields(kind) {
			if field.Key == key {
				return field, true
			}
		}
	}
	return Field{}, false
}
