package wire

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// Strict makes a key that no field has an error. Tests set it; programs must go on working with a
// newer library.
var Strict atomic.Bool

// Unmarshal reads JSON into the zero value that target points to. A number in an interface becomes
// a json.Number, so that it goes back unchanged.
func Unmarshal(text string, target any) error {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var tree any
	if err := decoder.Decode(&tree); err != nil {
		return err
	}
	return decode(tree, reflect.ValueOf(target).Elem(), "")
}

func decode(tree any, target reflect.Value, key string) error {
	switch kind := target.Kind(); {
	case tree == nil:
		return nil
	case kind == reflect.Interface:
		target.Set(reflect.ValueOf(tree))
		return nil
	case kind == reflect.Pointer:
		target.Set(reflect.New(target.Type().Elem()))
		return decode(tree, target.Elem(), key)
	}
	switch tree := tree.(type) {
	case json.Number:
		return decodeNumber(string(tree), target, key)
	case []any:
		if target.Kind() == reflect.Slice {
			return decodeSlice(tree, target)
		}
	case map[string]any:
		switch target.Kind() {
		case reflect.Map:
			return decodeMap(tree, target)
		case reflect.Struct:
			return decodeStruct(tree, target)
		}
	default:
		if text, ok := tree.(string); ok && target.Type() == bytesType {
			bytes, err := base64.StdEncoding.AppendDecode(nil, []byte(text))
			target.SetBytes(bytes)
			return err
		}
		if value := reflect.ValueOf(tree); value.Kind() == target.Kind() {
			target.Set(value.Convert(target.Type()))
			return nil
		}
	}
	return fmt.Errorf("cannot read %T as %s", tree, target.Type())
}

func decodeNumber(digits string, target reflect.Value, key string) error {
	if target.CanFloat() {
		number, err := strconv.ParseFloat(digits, target.Type().Bits())
		target.SetFloat(number)
		return err
	}
	if target.CanUint() {
		number, err := strconv.ParseUint(digits, 10, target.Type().Bits())
		target.SetUint(number)
		return err
	}
	number, err := strconv.ParseInt(digits, 10, 64)
	switch {
	case target.Type() == timeType:
		target.Set(reflect.ValueOf(time.Unix(0, number).UTC()))
	case target.Type() == durationType && strings.HasSuffix(key, "_ms"):
		target.SetInt(number * int64(time.Millisecond))
	case target.CanInt() && !target.OverflowInt(number):
		target.SetInt(number)
	default:
		return fmt.Errorf("cannot read %s as %s", digits, target.Type())
	}
	return err
}

func decodeSlice(items []any, target reflect.Value) error {
	target.Grow(len(items))
	target.SetLen(len(items))
	for i, item := range items {
		if err := decode(item, target.Index(i), ""); err != nil {
			return fmt.Errorf("[%d]: %w", i, err)
		}
	}
	return nil
}

func decodeMap(object map[string]any, target reflect.Value) error {
	if len(object) > 0 {
		target.Set(reflect.MakeMapWithSize(target.Type(), len(object)))
	}
	for key, item := range object {
		value := reflect.New(target.Type().Elem()).Elem()
		if err := decode(item, value, ""); err != nil {
			return fmt.Errorf("%q: %w", key, err)
		}
		target.SetMapIndex(reflect.ValueOf(key).Convert(target.Type().Key()), value)
	}
	return nil
}

func decodeStruct(object map[string]any, target reflect.Value) error {
	if err := decodeTwins(object, target); err != nil {
		return err
	}
	var rest reflect.Value
	for _, field := range Fields(target.Type()) {
		member := target.FieldByIndex(field.index)
		item, present := object[field.Key]
		switch {
		case field.Option == "twin" || field.Option == "asread":
			continue
		case field.Option == "rest":
			rest = member
			continue
		case field.Option == "not":
			member.SetBool(item == false)
		case field.Option == "null":
			member.SetBool(present && item == nil)
			if item != nil {
				continue
			}
		default:
			if err := decode(item, member, field.Key); err != nil {
				return fmt.Errorf("%s: %w", field.Key, err)
			}
		}
		delete(object, field.Key)
	}
	if rest.IsValid() {
		return decodeMap(object, rest)
	}
	if Strict.Load() {
		for key := range object {
			return fmt.Errorf("%s has no field for %q", target.Type(), key)
		}
	}
	return nil
}
