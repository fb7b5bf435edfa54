// Package schema reads the JSON Schemas of the library's documents, and the declarations of the Go
// package that mirrors them. The generator and the tests use it; programs do not.
package schema

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A Schema has the keywords that the library's schemas use to give a value's shape.
type Schema struct {
	Ref                  string             `json:"$ref"`
	Defs                 map[string]*Schema `json:"$defs"`
	Description          string
	Type                 types
	Format               string
	Const                *string
	Properties           map[string]*Schema
	Required             []string // In the order of Rust's fields.
	AdditionalProperties *Schema
	Items                *Schema
	PrefixItems          []*Schema
	OneOf, AnyOf         []*Schema
}

// UnmarshalJSON also takes the schemas true and false, which have no keywords.
func (s *Schema) UnmarshalJSON(text []byte) error {
	if text[0] != '{' {
		return nil
	}
	type keywords Schema
	return json.Unmarshal(text, (*keywords)(s))
}

// types are written as a list, or as one name.
type types []string

func (t *types) UnmarshalJSON(text []byte) error {
	if text[0] == '[' {
		return json.Unmarshal(text, (*[]string)(t))
	}
	*t = types{""}
	return json.Unmarshal(text, &(*t)[0])
}

// Load reads input.json or output.json, given the folder of the Go package in a checkout.
func Load(folder, file string) (*Schema, error) {
	text, err := os.ReadFile(filepath.Join(folder, "../include/schema", file))
	if err != nil {
		return nil, err
	}
	root := new(Schema)
	return root, json.Unmarshal(text, root)
}

// Value gives the schema of the value apart from null, and whether null is allowed.
func (s *Schema) Value() (value *Schema, nullable bool) {
	if len(s.AnyOf) == 2 && s.AnyOf[1].Kind() == "null" {
		return s.AnyOf[0], true
	}
	return s, slices.Contains(s.Type, "null")
}

// Name gives the name of the definition that it refers to, if it does.
func (s *Schema) Name() string { return strings.TrimPrefix(s.Ref, "#/$defs/") }

// Kind gives its JSON type, which is empty if any will do. That of an enum is its first variant's.
func (s *Schema) Kind() string {
	switch {
	case len(s.Type) > 0:
		return s.Type[0]
	case len(s.OneOf) > 0:
		return s.OneOf[0].Kind()
	}
	return ""
}

// A Member is a key of an object, or a variant of an enum.
type Member struct {
	Key         string
	Description string
	Schema      *Schema // Nil for a variant that is only a word.
	IsVariant   bool
}

// Members lists the keys that are always there in Rust's order, the others by name, and then the
// variants.
func (s *Schema) Members() (members []Member) {
	keys := slices.Clone(s.Required)
	for _, key := range slices.Sorted(maps.Keys(s.Properties)) {
		if !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	for _, key := range keys {
		members = append(members, Member{Key: key, Description: s.Properties[key].Description, Schema: s.Properties[key]})
	}
	for _, variant := range s.OneOf {
		member := Member{Description: variant.Description, IsVariant: true}
		if variant.Const != nil {
			member.Key = *variant.Const
		} else {
			member.Key = variant.Required[0]
			member.Schema = variant.Properties[member.Key]
		}
		members = append(members, member)
	}
	return members
}
