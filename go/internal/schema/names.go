package schema

import (
	"strings"

	"github.com/fleetcore/fleetcore/go/internal/wire"
)

var initialisms = map[string]string{
	"aws": "AWS", "cpu": "CPU", "ec2": "EC2", "id": "ID", "ip": "IP", "mhz": "MHz", "mib": "MiB", "url": "URL",
}

// GoName gives the Go name for a Rust type, a key or a word, such as JobID for JobId and MemoryMiB
// for memory_mib.
func GoName(name string) string {
	parts := strings.FieldsFunc(wire.SnakeCase(name), func(r rune) bool { return strings.ContainsRune("_- ", r) })
	for i, part := range parts {
		parts[i] = strings.ToUpper(part[:1]) + part[1:]
		if initialism, ok := initialisms[part]; ok {
			parts[i] = initialism
		}
	}
	return strings.Join(parts, "")
}
