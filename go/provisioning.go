package fleetcore

import (
	"fmt"
	"log/slog"
	"time"
)

// A MachineSpec is a machine for the provisioner to look after. Only ID is required.
type MachineSpec struct {
	_             growing
	ID            string
	Constraints   MachineConstraints
	InstanceTypes []string // The types that it may have, best first; by default the cheapest that suits.
	Placement     string   // zone=NAME, or a directive for the broker such as subnet=subnet-1.
	Base          string   // Its operating system and channel, such as ubuntu@24.04.
	Tags          map[string]string
	Labels        map[string]string   // Those that its record starts with.
	Groups        []string            // It is spread over zones among the machines that share any.
	Controller    bool                // Controllers are spread among themselves.
	Spaces        map[string][]Subnet // The subnets of each network space.
	Bindings      []Binding
	KeepInstance  bool      // Whether its instance is spared when it is removed.
	Instance      *Instance // One that already runs, to take over in place of starting one.
	// For a host that keeps its own records: the token and zone of all its launches, and whether such
	// a launch may already be under way.
	Token       string
	Zone        string
	InFlight    bool
	Credentials *Credentials // In place of random ones. Records never show them.
}

// A Subnet is a subnet of a network space.
type Subnet struct {
	_     growing
	ID    string
	Zones []string
}

// A Binding is an application's endpoint, and the space that it must be reachable in.
type Binding struct {
	_           growing
	Application string
	Endpoint    string
	Space       string
}

// Credentials are what a machine's agent proves itself with. Package fmt, slog and encoding/json
// leave the password out.
type Credentials struct {
	_        growing
	Password string `json:"-"`
	Nonce    string // Tells this start of the machine from any other.
}

// Format hides the password, whatever the verb.
func (c Credentials) Format(to fmt.State, _ rune) { fmt.Fprintf(to, "{Nonce:%s}", c.Nonce) }

// LogValue hides the password.
func (c Credentials) LogValue() slog.Value { return slog.GroupValue(slog.String("nonce", c.Nonce)) }

// The tags with which a launch marks its instance.
const (
	FleetTag   = "fleetcore-fleet"
	MachineTag = "fleetcore-machine"
	TokenTag   = "fleetcore-token"
)

// A Launch is one attempt to start an instance. Whenever a token is given again, so is all the rest.
type Launch struct {
	_            growing
	Fleet        string
	Machine      string
	Token        string             // Names this attempt, in at most 64 printable ASCII characters.
	Zone         string             // Empty if the broker has no zones.
	Tags         map[string]string  // The machine's own, FleetTag, MachineTag and TokenTag.
	Constraints  MachineConstraints // With the fleet's and the broker's fallbacks.
	Placement    string
	Base         string
	Controller   bool
	InstanceType *InstanceType // What was chosen, if the broker lists types.
	Subnets      []SpaceSubnets
	Image        *Image
	Agent        *Agent
	Credentials  Credentials
}

// SpaceSubnets are the usable subnets of one network space.
type SpaceSubnets struct {
	_     growing
	Space string
	Zones map[string][]string // The zones of each subnet, by its id.
}

// An Agent is the host's program for a machine.
type Agent struct {
	_       growing
	Version string
	URL     string
	SHA256  string // In hexadecimal.
}

// An Image is something to boot an instance from. The fields after Arch match anything when empty.
type Image struct {
	_        growing
	ID       string
	Arch     string // amd64 by default.
	VirtType string
	Base     string
	Region   string
	Stream   string
}

// An InstanceType is a kind of instance that a provider sells.
type InstanceType struct {
	_           growing
	Name        string
	Arch        string // amd64 by default.
	Cores       int
	CPUMHz      int64
	CPUPower    int64 // 100 is one reference core.
	MemoryMiB   int64
	RootDiskMiB int64 // If the type fixes it.
	VirtType    string
	Tags        []string
	Cost        uint64   // In any unit that the provider uses for all its types.
	Deprecated  bool     // Whether it is chosen only when it is named.
	Zones       []string // The zones that offer it; none for all.

	// RequiredTags are those of Tags that the constraints must ask for, unless they name the type.
	RequiredTags []string
	// Devices may have any ids. A pool takes such a type for work that needs them, whatever its RequiredTags.
	Devices []Device
}

// An Instance is a computer at the provider. Only ID is required.
type Instance struct {
	_            growing
	ID           string
	Zone         string            // The launch's by default.
	InstanceType string            // The launch's by default.
	Tags         map[string]string // A listing must give at least FleetTag, MachineTag and TokenTag.
	PoweredOff   bool
	DisplayName  string
	Hardware     Hardware
	Interfaces   []Interface
	Volumes      []string
	// With a Profile its machine is ready at once; without, it waits to be registered. Give it in
	// listings too.
	Profile *Profile
	// Terminated is the provider's word that it was destroyed. A listing may leave such an instance out,
	// but only this word is believed of most machines at once.
	Terminated bool
}

// Hardware is what an instance is made of, as far as the provider says.
type Hardware struct {
	_              growing
	Arch           string
	Cores          int
	CPUPower       int64
	MemoryMiB      int64
	RootDiskMiB    int64
	RootDiskSource string
	Tags           []string
}

// An Interface is a network interface of an instance.
type Interface struct {
	_         growing
	Name      string
	Subnet    string
	Addresses []string
}

// A Zone is an availability zone. One with only a name is available.
type Zone struct {
	_           growing
	Name        string
	Unavailable bool `wire:"available,not"` // No instances can be started in it.
}

// Harvest says which instances the provisioner stops. A kept instance is spared in every mode.
type Harvest string

// The harvest modes.
const (
	HarvestNone      Harvest = "none"
	HarvestDestroyed Harvest = "destroyed" // Those of removed machines.
	HarvestUnknown   Harvest = "unknown"   // Those with the fleet's tag that no machine claims.
	HarvestAll       Harvest = "all"
)

// ProvisionerStatus is the state of the provisioner as a whole.
type ProvisionerStatus struct {
	_         growing
	Harvest   Harvest
	Complete  bool // Whether the host has declared that the store holds every machine.
	InFlight  int  // How many launches are under way or in doubt.
	Zones     []ZoneLoad
	Failing   string // Why a listing of zones, types or instances is failing, if one is.
	Suspended string // Why the broker's credential is invalid, while calls wait for that.
	Error     string // The error that ended it, with OnErrorStop.
}

// A ZoneLoad is a zone and what it holds.
type ZoneLoad struct {
	_         growing
	Name      string
	Available bool
	Machines  int // How many have an instance or a launch in it.
}

// A Sweep holds the instances with the fleet's tag that no machine claims, as of one listing.
type Sweep struct {
	_                 growing
	ListedAt          time.Time
	Instances         []Instance // Those that a sweep would stop.
	TooYoung          []Instance // Those that have not been unknown for long enough.
	NeedsConfirmation bool       // Whether the host must confirm: there are many, or it left one out before.
}
