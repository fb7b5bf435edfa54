package fleetcore

// #include <fleetcore.h>
import "C"

// A Recovery is what [RecoverFileJournal] found in a file.
type Recovery struct {
	_      growing
	Export string   // The state, for Config.Import.
	Lost   []string // What that state lacks, a sentence for each loss.
}

// RecoverFileJournal reads what is left in a file that [Open] refuses as damaged, and changes
// nothing. Import the result into a new journal.
func RecoverFileJournal(path string) (recovery Recovery, err error) {
	err = native(func(f *frame) status {
		f.check(C.fleetcore_file_journal_recover(f.text("path", path), f.result, f.err))
		return f.answer(&recovery)
	})
	return recovery, err
}
