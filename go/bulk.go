package fleetcore

// #include <fleetcore.h>
import "C"

import (
	"strings"

	"github.com/fleetcore/fleetcore/go/internal/wire"
)

// bulk makes a request that has an answer for each item. An item that cannot cross to C goes as a null,
// which the library refuses alone, and its answer gets the real cause here.
func bulk[T any](run func(func(*frame) status) ([]Answer[T], error), send func(*frame) status) ([]Answer[T], error) {
	unsent := map[int]error{}
	answers, err := run(func(f *frame) status {
		f.unsent = unsent
		return send(f)
	})
	for i := range answers {
		if cause := unsent[i]; cause != nil {
			answers[i].Error = &ItemError{Message: cause.Error()}
		}
	}
	return answers, err
}

func (f *frame) bulkTexts(texts []string) **C.char {
	items, first := array[*C.char](f, len(texts))
	for i, text := range texts {
		if err := wire.CheckText(text); err != nil {
			f.unsent[i] = err
		} else {
			items[i] = f.copy(text)
		}
	}
	return first
}

func (f *frame) bulkItem(position int, item any) string {
	text, err := wire.Marshal(item)
	if err != nil {
		f.unsent[position] = err
		return "null"
	}
	return string(text)
}

func bulkJSON[T any](f *frame, items []T) *C.char {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = f.bulkItem(i, item)
	}
	return f.copy("[" + strings.Join(texts, ",") + "]")
}
