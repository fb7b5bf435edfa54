package fleetcore

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fleetcore/fleetcore/go/internal/wire"
)

// These tests compare the package with the library's source, which also has the fields that no
// answer in a test happens to show, and those that are only read.

// roots are the types that cross as JSON, by the Rust type of each. What they hold has the same
// name in both languages, unless it is listed here too.
var roots = map[string]any{
	"Settings": Config{}, "LocalSettings": LocalSection{}, "Metrics": Metrics{}, "Changes": Changes{}, "Interest": Interest{},
	"Filter": Filter{}, "Page": Page[Commit]{}, "Assignments": Assignments{}, "Resolved": ResolvedTask{}, "JobId": JobID{},
	"Report": Report{}, "DryRun": DryRun{}, "Lease": Lease{}, "Plan": Plan{}, "Planned": Planned{}, "Launch": Launch{},
	"Wanted": Wanted{}, "Sweep": Sweep{}, "ProvisionerStatus": ProvisionerStatus{}, "ConstraintRules": ConstraintRules{},
	"Leadership": Leadership{}, "Inquiry": Inquiry{}, "Strays": Strays{}, "Recovery": Recovery{},
	"Ec2Settings": EC2Settings{}, "AwsCredentials": AWSCredentials{},
	"Definition": Definition{}, "ApplicationUpdate": ApplicationUpdate{}, "Owner": Owner{}, "Workload": Workload{},
	"ClusterReport": ClusterReport{}, "Caller": Caller{}, "Watch": Watch{}, "StatusReport": StatusReport{},
	"ServiceReport": ServiceReport{}, "UnitsReport": UnitsReport{}, "UnitsUpdate": UnitsUpdate{}, "NewUnit": NewUnit{},
	"BootstrapRequest": BootstrapRequest{}, "Bootstrapped": Bootstrapped{}, "BootstrapFound": BootstrapFound{},
	"BootstrapProgress": BootstrapProgress{},
}

// parts names the further Rust types whose keys are in the same JSON object.
var parts = map[string][]string{
	"Settings": {"Config"}, "LocalSettings": {"LocalSection"}, "Assignment": {"Runnable"}, "Event": {"EventKind"},
	"Affinity": {"Constraint"}, "CredentialSource": {"callback"},
}

// absent lists the keys and words that Go leaves out.
var absent = []string{
	// The parts of one object, and the events of non-blocking calls, for which Go has goroutines.
	"Settings.settings", "LocalSettings.settings", "Event.completed",
}

// needless lists the C functions that Go has no use for.
var needless = []string{
	"fleetcore_log_to_stderr", "fleetcore_subscription_request", "fleetcore_subscription_descriptor",
	"fleetcore_result_take", "fleetcore_result_wait", "fleetcore_call_engine", "fleetcore_call_sleep",
}

func matches(pattern, text string) [][]string {
	return regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1)
}

func goSource() (source string) {
	for _, path := range must(filepath.Glob("*.go")) {
		if !strings.HasSuffix(path, "_test.go") {
			source += string(must(os.ReadFile(path)))
		}
	}
	return source
}

// qualified tells apart the names that only their Rust modules do.
func qualified(path, name string) string {
	switch {
	case name == "Update" && strings.Contains(path, "/application/"):
		return "ApplicationUpdate"
	case name != "Bootstrapped" && strings.Contains(path, "/model/bootstrap/"):
		return "Bootstrap" + name
	}
	return name
}

// rustTypes gives the JSON keys of each struct and tagged enum, and the words of each word enum.
func rustTypes() map[string][]string {
	types := map[string][]string{}
	elsewhere := regexp.MustCompile(`/(store|fit|manifests|jobspec|provisioner|scheduler|rollout|applications|kubernetes/client)/`)
	must(0, filepath.WalkDir("../src", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".rs" || elsewhere.MatchString(path) {
			return err
		}
		source := regexp.MustCompile(`(?m)^\s*//.*\n`).ReplaceAllString(string(must(os.ReadFile(path))), "")
		for _, item := range matches(`(?ms)^((?:#\[[^\n]*\n)*)(pub(?:\([^)]*\))? )?(struct|enum) (\w+)[^\n;]*\{\n(.*?)^\}`, source) {
			name := qualified(path, item[4])
			if strings.Contains(item[1], "erialize") || strings.Contains(path, "/config/") {
				if _, taken := types[name]; !taken || item[2] == "pub " && strings.Contains(path, "/model/") {
					types[name] = rustKeys(item[1], item[3], item[5])
				}
			}
		}
		for _, item := range matches(`(?ms)^word_enum! \{\n\s+(\w+) \{\n(.*?)^\}`, source) {
			name := qualified(path, item[1])
			types[name] = nil
			for _, word := range matches(`= "([^"]*)",`, item[2]) {
				types[name] = append(types[name], word[1])
			}
		}
		return nil
	}))
	return types
}

func rustKeys(attributes, kind, body string) (keys []string) {
	for _, member := range matches(`(?m)^((?:    #\[.*\n)*)    (?:pub(?:\(crate\))? )?(\w+)`, body) {
		key := member[2]
		switch renamed := matches(`rename = "([^"]*)"`, member[1]); {
		case matches(`serde\((skip|flatten)\)`, member[1]) != nil:
			continue
		case renamed != nil:
			key = renamed[0][1]
		case kind == "enum" && !strings.Contains(attributes, "PascalCase"):
			key = wire.SnakeCase(key)
		case strings.Contains(attributes, "PascalCase"):
			key = regexp.MustCompile(`(^|_).`).ReplaceAllStringFunc(key, func(start string) string {
				return strings.ToUpper(start[len(start)-1:])
			})
		}
		keys = append(keys, key)
	}
	return keys
}

// goKeys records the keys or words of a type, and of all the types that it holds.
func goKeys(kind reflect.Type, source string, found map[reflect.Type][]string) {
	_, seen := found[kind]
	switch {
	case kind.Name() == "" && kind.Kind() != reflect.Interface:
		goKeys(kind.Elem(), source, found)
	case seen || kind.PkgPath() != reflect.TypeFor[Job]().PkgPath():
	case kind.Kind() == reflect.String:
		for _, word := range matches(` `+kind.Name()+` += "([^"]*)"`, source) {
			found[kind] = append(found[kind], word[1])
		}
	case kind.Kind() == reflect.Struct:
		found[kind] = nil
		for _, field := range wire.Fields(kind) {
			if field.Option != "rest" {
				found[kind] = append(found[kind], field.Key)
			}
			goKeys(field.Type, source, found)
		}
	}
}

func TestGoKnowsEveryKeyAndWordOfTheLibrarysJSON(t *testing.T) {
	rust, source, found, names := rustTypes(), goSource(), map[reflect.Type][]string{}, map[reflect.Type]string{}
	rust["Lagged"] = []string{"since"}      // A variant of EventKind.
	rust["callback"] = []string{"callback"} // The configuration reads this source itself.
	for name, root := range roots {
		names[reflect.TypeOf(root)] = name
		goKeys(reflect.TypeOf(root), source, found)
	}
	for kind, keys := range found {
		name, listed := names[kind]
		if !listed {
			name = kind.Name()
		}
		wanted := slices.Clone(rust[name])
		for _, part := range parts[name] {
			wanted = append(wanted, rust[part]...)
		}
		for _, key := range wanted {
			if slices.Contains(keys, key) == slices.Contains(absent, name+"."+key) {
				t.Errorf("%s must either have %q or be listed as without it", kind, key)
			}
		}
		for _, key := range keys {
			if !slices.Contains(wanted, key) {
				t.Errorf("%s has %q, which Rust's %s has not", kind, key, name)
			}
		}
	}
	equal(t, len(found) > 90, true)
}

func TestGoReachesEveryFunctionAndStatusOfTheHeader(t *testing.T) {
	header, source := string(must(os.ReadFile("../include/fleetcore.h"))), goSource()
	for _, function := range matches(`(?m)^\w[^(\n]*\b(fleetcore_\w+)\(`, header) {
		if strings.Contains(source, "C."+function[1]+"(") == slices.Contains(needless, function[1]) {
			t.Errorf("%s must be either called or listed as needless", function[1])
		}
	}
	for _, status := range matches(`FLEETCORE_STATUS_(\w+) =`, matches(`(?s)enum fleetcore_status\n.*?};`, header)[0][0]) {
		if status[1] != "PENDING" && !strings.Contains(source, "C.FLEETCORE_STATUS_"+status[1]) {
			t.Errorf("the status %s has no error", status[1])
		}
	}
}

func TestTheAPIHasNoCOrUnsafeType(t *testing.T) {
	for _, path := range must(filepath.Glob("*.go")) {
		file := must(parser.ParseFile(token.NewFileSet(), path, nil, 0))
		ast.FileExports(file)
		ast.Inspect(file, func(node ast.Node) bool {
			if name, ok := node.(*ast.Ident); ok && (name.Name == "C" || name.Name == "unsafe") {
				t.Errorf("%s exports something of %s", path, name.Name)
			}
			_, isBody := node.(*ast.BlockStmt)
			return !isBody
		})
	}
}
