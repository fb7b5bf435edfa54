package fleetcore

import "github.com/fleetcore/fleetcore/go/internal/wire"

// A Device stands for a machine's devices of one model.
type Device struct {
	_          growing
	Name       string            // vendor/type/model, such as nvidia/gpu/A100. The model may be left out.
	IDs        []string          // One for each device. No other device of the machine has the same.
	Attributes map[string]string // ${device.attr.KEY}. An amount may have a unit, as in "16 GiB".
}

// A TaskDevice asks for devices for a task, all of one model.
type TaskDevice struct {
	_           wire.Pascal
	Name        string       // type, vendor/type or vendor/type/model, such as nvidia/gpu.
	Count       int          // How many whole devices; 1 by default.
	Share       int          // Above zero, this many thousandths of one device, which other tasks may share.
	Constraints []Constraint // What each must satisfy, by ${device.model}, ${device.attr.KEY} and the like.
	Affinities  []Affinity   // Which are preferred.
	Extra       Extra        `wire:",rest"`
}

// A VolumeRequest is a volume that a group needs. Placement looks only at host volumes.
type VolumeRequest struct {
	_        wire.Pascal
	Kind     string `wire:"Type"` // host, the default, or csi.
	Source   string // Its name among a machine's [Profile.Volumes].
	ReadOnly bool   // Whether the group only reads it, and so can use one that is offered for reading only.
	Extra    Extra  `wire:",rest"`
}
