package fleetcore

// #include <fleetcore.h>
import "C"

// MachineConstraints say what a machine must have, as text such as "cores=2 mem=4G zones=a,b". The
// library checks them when it gets them, and gives them in canonical form.
type MachineConstraints string

// A ConstraintKey is a key of the constraints language.
type ConstraintKey string

// The keys.
const (
	KeyArch             ConstraintKey = "arch"
	KeyContainer        ConstraintKey = "container"
	KeyCores            ConstraintKey = "cores"
	KeyCPUPower         ConstraintKey = "cpu-power"
	KeyInstanceRole     ConstraintKey = "instance-role"
	KeyInstanceType     ConstraintKey = "instance-type"
	KeyMem              ConstraintKey = "mem"
	KeyRootDisk         ConstraintKey = "root-disk"
	KeyRootDiskSource   ConstraintKey = "root-disk-source"
	KeyTags             ConstraintKey = "tags"
	KeySpaces           ConstraintKey = "spaces"
	KeyVirtType         ConstraintKey = "virt-type"
	KeyZones            ConstraintKey = "zones"
	KeyAllocatePublicIP ConstraintKey = "allocate-public-ip"
	KeyImageID          ConstraintKey = "image-id"
)

// ConstraintValues are constraints as values. A key that is not set is zero.
type ConstraintValues struct {
	_                growing
	Canonical        MachineConstraints // All of them, such as "cores=2 mem=4096M".
	Arch             string
	Container        string
	Cores            uint64
	CPUPower         uint64
	MemoryMiB        uint64
	RootDiskMiB      uint64
	RootDiskSource   string
	InstanceRole     string
	InstanceType     string
	VirtType         string
	ImageID          string
	AllocatePublicIP *bool
	Tags             []string
	Zones            []string
	Spaces           []string
	NegatedSpaces    []string
}

// Parse checks the constraints and gives their values.
func (c MachineConstraints) Parse() (values ConstraintValues, err error) {
	err = native(func(f *frame) status {
		f.check(C.fleetcore_constraints_parse(f.text("constraints", string(c)), f.result, f.err))
		values = constraintValues((*f.result).constraints)
		return C.FLEETCORE_STATUS_OK
	})
	return values, err
}

func constraintValues(from *C.fleetcore_constraints) ConstraintValues {
	list := func(first ***C.char, count C.size_t) (texts []string) {
		for _, text := range view(first, count) {
			texts = append(texts, C.GoString(text))
		}
		return texts
	}
	values := ConstraintValues{
		Canonical:      MachineConstraints(C.GoString(from.text)),
		Arch:           C.GoString(from.arch),
		Container:      C.GoString(from.container),
		Cores:          uint64(from.cores),
		CPUPower:       uint64(from.cpu_power),
		MemoryMiB:      uint64(from.memory_mib),
		RootDiskMiB:    uint64(from.root_disk_mib),
		RootDiskSource: C.GoString(from.root_disk_source),
		InstanceRole:   C.GoString(from.instance_role),
		InstanceType:   C.GoString(from.instance_type),
		VirtType:       C.GoString(from.virt_type),
		ImageID:        C.GoString(from.image_id),
		Tags:           list(&from.tags, from.tag_count),
		Zones:          list(&from.zones, from.zone_count),
		Spaces:         list(&from.spaces, from.space_count),
		NegatedSpaces:  list(&from.negated_spaces, from.negated_space_count),
	}
	if from.allocate_public_ip >= 0 {
		values.AllocatePublicIP = Ptr(from.allocate_public_ip == 1)
	}
	return values
}

// Merge gives the keys of both, in canonical form. A key that both set is an error.
func (c MachineConstraints) Merge(other MachineConstraints) (MachineConstraints, error) {
	// Parsed alone, neither can change how the other reads.
	first, err := c.Parse()
	if err != nil {
		return "", err
	}
	second, err := other.Parse()
	if err != nil {
		return "", err
	}
	both, err := (first.Canonical + "  " + second.Canonical).Parse()
	return both.Canonical, err
}

// Matching gives those of types that suit the constraints, cheapest first. The region is for the
// error that says that there is none.
func (c MachineConstraints) Matching(types []InstanceType, region string) ([]InstanceType, error) {
	return requestWithoutEngine[[]InstanceType](func(f *frame) status {
		return C.fleetcore_constraints_match(f.json("types", types), f.text("region", region),
			f.text("constraints", string(c)), f.result, f.err)
	})
}

// ConstraintRules say what a provider supports. The zero value accepts everything.
type ConstraintRules struct {
	_            growing
	Unsupported  []ConstraintKey            // Keys that it ignores. They are reported, not refused.
	Vocabularies map[ConstraintKey][]string // The only values that a key may have.
	Conflicts    [][2]ConstraintKey         // Pairs of keys that may not both have a value.
	Defaults     MachineConstraints         // The last fallback for machines that are no controllers.
}

// Validate checks constraints, and gives those of their keys that are unsupported.
func (r ConstraintRules) Validate(constraints MachineConstraints) ([]ConstraintKey, error) {
	return requestWithoutEngine[[]ConstraintKey](func(f *frame) status {
		return C.fleetcore_constraints_validate(f.json("rules", r), f.text("constraints", string(constraints)), f.result, f.err)
	})
}

// Merge validates both sides, and adds to constraints each key of fallback that is neither set nor
// in conflict with one that has a value.
func (r ConstraintRules) Merge(constraints, fallback MachineConstraints) (MachineConstraints, error) {
	return requestWithoutEngine[MachineConstraints](func(f *frame) status {
		return C.fleetcore_constraints_merge(f.json("rules", r), f.text("constraints", string(constraints)),
			f.text("fallback", string(fallback)), f.result, f.err)
	})
}
