package fleetcore

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestADamagedFileIsRefusedAndTheRestRecovered(t *testing.T) {
	folder := t.TempDir()
	at := func(name string) Config {
		return Config{JournalKind: JournalFile, File: FileSection{Path: filepath.Join(folder, name)}, ManualClock: true}
	}
	engine := must(Open(background, at("store")))
	must(engine.Jobs().Submit(background, webJob("1")))
	must(engine.Machines().Register(background, "the-last-machine", roomy))
	crashed := must(os.ReadFile(at("store").File.Path))
	must(0, engine.Close())

	damaged := at("damaged")
	must(0, os.WriteFile(damaged.File.Path, bytes.ReplaceAll(crashed, []byte("the-last"), []byte("????????")), 0o600))
	fails(t, errorOf(Open(background, damaged)), ErrJournal, "batch 3 is missing")
	recovery := must(RecoverFileJournal(damaged.File.Path))
	equal(t, len(recovery.Lost), 1)
	equal(t, strings.HasPrefix(recovery.Lost[0], "batch 3 is lost"), true)

	fresh := at("fresh")
	fresh.Import = []byte(recovery.Export)
	engine = must(Open(background, fresh))
	defer engine.Close()
	must(engine.Jobs().Get(background, web))
	fails(t, errorOf(RecoverFileJournal(fresh.File.Path)), ErrJournal, "another engine has it open")
}
