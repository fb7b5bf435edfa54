package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
)

func TestTheGeneratedFilesAreCurrent(t *testing.T) {
	files, err := generate("../..")
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range files {
		if committed, err := os.ReadFile(filepath.Join("../..", name)); err != nil || !bytes.Equal(committed, text) {
			t.Errorf("%s is stale: run make generate", name)
		}
	}
}
