package fleetcore

import (
	"time"

	"github.com/fleetcore/fleetcore/go/internal/wire"
)

// A ChangeMode is what happens to a running task when one of its templates gives another text.
type ChangeMode string

// The modes.
const (
	ChangeModeRestart ChangeMode = "restart" // It is restarted, at the pace of its group's Update. The default.
	ChangeModeSignal  ChangeMode = "signal"  // It gets the template's ChangeSignal.
	ChangeModeScript  ChangeMode = "script"  // The template's ChangeScript runs.
	ChangeModeNoop    ChangeMode = "noop"    // The file is rewritten, and nothing more.
)

// A Template is a file that is rendered for a task.
type Template struct {
	_                 wire.Pascal
	Data              string `wire:"EmbeddedTmpl"` // Its text, in Go's template language.
	Source            string `wire:"SourcePath"`   // In place of that, the file that has it, from the task's directory.
	Destination       string `wire:"DestPath"`     // The file to write, from the task's directory.
	Env               bool   `wire:"Envvars"`      // Whether the file's KEY=value lines become the task's variables.
	ChangeMode        ChangeMode
	ChangeSignal      string // SIGHUP by default.
	ChangeScript      *ChangeScript
	Once              bool           // Whether it is rendered only before the task first starts.
	Splay             *time.Duration // The longest random wait between a change and its signal or script; 5 seconds.
	Wait              *TemplateWait
	Perms             string // The file's mode, in octal; 0644 by default.
	UID               *int   `wire:"Uid"`           // The file's owner, if it is zero or more.
	GID               *int   `wire:"Gid"`           // Likewise its group.
	LeftDelimiter     string `wire:"LeftDelim"`     // {{ by default.
	RightDelimiter    string `wire:"RightDelim"`    // }} by default.
	ErrorOnMissingKey bool   `wire:"ErrMissingKey"` // Whether a missing key of a map fails the task.
	Extra             Extra  `wire:",rest"`
}

// A TemplateWait has a changed file rewritten once it has stayed the same for Min, or after Max.
type TemplateWait struct {
	_     wire.Pascal
	Min   *time.Duration // 5 seconds by default.
	Max   *time.Duration // 4 minutes by default.
	Extra Extra          `wire:",rest"`
}

// A ChangeScript runs, like its task, when a template has changed.
type ChangeScript struct {
	_           wire.Pascal
	Command     string
	Args        []string
	Timeout     time.Duration // 5 seconds by default.
	FailOnError bool          // Whether its failure fails the task.
	Extra       Extra         `wire:",rest"`
}

// An Artifact is a file or an archive that is fetched for a task.
type Artifact struct {
	_           wire.Pascal
	Source      string            `wire:"GetterSource"`  // Its URL.
	Destination string            `wire:"RelativeDest"`  // From the task's directory; local/ by default.
	Mode        string            `wire:"GetterMode"`    // any, the default, file or dir.
	Options     map[string]string `wire:"GetterOptions"` // Such as checksum and archive.
	Headers     map[string]string `wire:"GetterHeaders"`
	Insecure    bool              `wire:"GetterInsecure"` // Whether the server's certificate goes unchecked.
	Chown       bool              // Whether the files are given to the task's user.
	Extra       Extra             `wire:",rest"`
}

// A VolumeMount shows one of a group's volumes to a task.
type VolumeMount struct {
	_               wire.Pascal
	Volume          string // Its name in [Group.Volumes].
	Destination     string // Where the task sees it.
	ReadOnly        bool
	PropagationMode string // private, the default, host-to-task or bidirectional.
	SELinuxLabel    string // z or Z, if the volume is to be labelled for SELinux.
	Extra           Extra  `wire:",rest"`
}

// A LogPolicy says how much of a task's output is kept.
type LogPolicy struct {
	_              wire.Pascal
	MaxFiles       int   // How many files each stream keeps; 10 by default.
	MaxFileSizeMiB int   `wire:"MaxFileSizeMB"` // The size of each; 10 by default.
	Disabled       bool  // Whether the output is discarded.
	Extra          Extra `wire:",rest"`
}
