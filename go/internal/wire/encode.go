package wire

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"
	"unicode/utf8"
)

// deepest stops a value that contains itself. The library reads nothing deeper.
const deepest = 128

// CheckText refuses text that would be cut short or altered on its way into the library. The error
// does not quote it, for it may be a secret.
func CheckText(text string) error {
	switch {
	case strings.ContainsRune(text, 0):
		return errors.New("text may not contain NUL")
	case !utf8.ValidString(text):
		return errors.New("text must be UTF-8")
	}
	return nil
}

// Marshal gives the JSON of a value. An error starts with the path of the field at fault.
func Marshal(value any) ([]byte, error) {
	tree, err := encode(reflect.ValueOf(value), "", 0)
	if err != nil {
		return nil, err
	}
	return json.Marshal(tree)
}

func encode(value reflect.Value, key string, depth int) (any, error) {
	switch {
	case depth > deepest:
		return nil, errors.New("nested too deeply")
	case !value.IsValid():
		return nil, nil
	case value.Type() == timeType:
		return value.Interface().(time.Time).UnixNano(), nil
	case value.Type() == durationType:
		if value.Int() < 0 {
			return nil, errors.New("a duration may not be negative")
		}
		if strings.HasSuffix(key, "_ms") {
			return Milliseconds(time.Duration(value.Int())), nil
		}
	}
	switch value.Kind() {
	case reflect.String:
		return value.Interface(), CheckText(value.String())
	case reflect.Pointer, reflect.Interface:
		return encode(value.Elem(), key, depth+1)
	case reflect.Slice, reflect.Array:
		items := make([]any, value.Len())
		for i := range items {
			var err error
			if items[i], err = encode(value.Index(i), "", depth+1); err != nil {
				return nil, fmt.Errorf("[%d]: %w", i, err)
			}
		}
		return items, nil
	case reflect.Map:
		object := make(map[string]any, value.Len())
		return object, encodeEntries(object, value, depth)
	case reflect.Struct:
		return encodeStruct(value, depth)
	}
	return value.Interface(), nil
}

func encodeEntries(object map[string]any, entries reflect.Value, depth int) error {
	if entries.Type().Key().Kind() != reflect.String {
		return errors.New("a map's keys must be strings")
	}
	for entry := entries.MapRange(); entry.Next(); {
		key := entry.Key().String()
		err := CheckText(key)
		if err == nil {
			object[key], err = encode(entry.Value(), "", depth+1)
		}
		if err != nil {
			return fmt.Errorf("%q: %w", key, err)
		}
	}
	return nil
}

func encodeStruct(value reflect.Value, depth int) (any, error) {
	object := map[string]any{}
	var asRead reflect.Value
	for _, field := range Fields(value.Type()) {
		member := value.FieldByIndex(field.index)
		sibling, conditional := strings.CutPrefix(field.Option, "with=")
		required := field.Option == "always" || conditional && !value.FieldByName(sibling).IsZero()
		var err error
		switch {
		case field.Option == "asread":
			asRead = member
		case member.IsZero() && !required, field.Option == "twin":
		case field.Type == bytesType:
			object[field.Key] = base64.StdEncoding.EncodeToString(member.Bytes())
		case field.Option == "not":
			object[field.Key] = false
		case field.Option == "null":
			object[field.Key] = nil
		case field.Option == "rest":
			err = encodeEntries(object, member, depth)
		default:
			object[field.Key], err = encode(member, field.Key, depth+1)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", field.Key, err)
		}
	}
	if asRead.IsValid() {
		return object, encodeTwins(object, value, asRead.String(), depth)
	}
	return object, nil
}
