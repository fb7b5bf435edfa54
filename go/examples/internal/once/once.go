// Package once keeps the first thing that is written to a file.
package once

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Write makes a private file unless there is one, and gives what the file then holds. After a crash the
// file is whole or absent.
func Write(path string, data []byte) ([]byte, error) {
	if kept, err := os.ReadFile(path); !errors.Is(err, fs.ErrNotExist) {
		return kept, err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".draft")
	if err != nil {
		return nil, err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(data)
	if err = errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return nil, err
	}
	if err := os.Link(draft.Name(), path); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	if err := errors.Join(folder.Sync(), folder.Close()); err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}
