package wire

import (
	"encoding/json"
	"fmt"
	"reflect"
)

// A twin gives a type to a key that programs have also been reading and changing in another field. Both
// are filled in, and the struct remembers what they were. A twin that has been changed since is written in
// place of the other. One that has not leaves the other as it is, so a block goes back exactly as it came.

// decodeTwins fills the twins in, and leaves their keys in the object.
func decodeTwins(object map[string]any, target reflect.Value) error {
	var asRead reflect.Value
	var blocks map[string]any
	for _, field := range Fields(target.Type()) {
		if field.Option == "asread" {
			asRead = target.FieldByIndex(field.index)
		} else if field.Option == "twin" && object[field.Key] != nil {
			if blocks == nil {
				blocks = map[string]any{}
			}
			blocks[field.Key] = object[field.Key]
		}
	}
	if blocks == nil {
		return nil
	}
	text, err := json.Marshal(blocks)
	if err != nil {
		return err
	}
	asRead.SetString(string(text))
	return readTwins(string(text), target)
}

// readTwins sets the twins of a struct from JSON. One whose block has another form stays zero, since a
// store may hold blocks that were never checked.
func readTwins(text string, target reflect.Value) error {
	var blocks map[string]any
	if err := Unmarshal(text, &blocks); err != nil {
		return err
	}
	for _, field := range Fields(target.Type()) {
		if twin := target.FieldByIndex(field.index); field.Option == "twin" && decode(blocks[field.Key], twin, field.Key) != nil {
			twin.SetZero()
		}
	}
	return nil
}

// encodeTwins writes the twins that have changed over what the object has, or removes their keys.
func encodeTwins(object map[string]any, value reflect.Value, asRead string, depth int) (err error) {
	before := reflect.New(value.Type()).Elem()
	if asRead != "" {
		if err := readTwins(asRead, before); err != nil {
			return fmt.Errorf("AsRead: %w", err)
		}
	}
	for _, field := range Fields(value.Type()) {
		switch twin := value.FieldByIndex(field.index); {
		case field.Option != "twin" || reflect.DeepEqual(twin.Interface(), before.FieldByIndex(field.index).Interface()):
		case twin.IsZero() || twin.Kind() != reflect.Pointer && twin.Len() == 0:
			delete(object, field.Key)
		default:
			if object[field.Key], err = encode(twin, field.Key, depth+1); err != nil {
				return fmt.Errorf("%s: %w", field.Key, err)
			}
		}
	}
	return nil
}
