package fleetcore

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// These tests hold the package to the C header: it uses all of it, and shows none of it.

// needless lists the C functions that Go has no use for.
var needless = []string{
	"fleetcore_log_to_stderr", "fleetcore_subscription_request", "fleetcore_subscription_descriptor",
	"fleetcore_result_take", "fleetcore_call_engine", "fleetcore_call_sleep",
	// A goroutine can block where a C host needs a queue, a later answer, or a call in two halves.
	"fleetcore_queue_new", "fleetcore_queue_descriptor", "fleetcore_queue_serve", "fleetcore_queue_free",
	"fleetcore_call_defer", "fleetcore_call_finish", "fleetcore_engine_begin_open", "fleetcore_engine_has_opened",
	"fleetcore_engine_begin_shutdown", "fleetcore_engine_has_shut_down",
	// Go has these as JSON.
	"fleetcore_call_workload", "fleetcore_cluster_reporter_observe", "fleetcore_cluster_reporter_report_trouble",
	"fleetcore_cluster_reporter_report_in_step", "fleetcore_cluster_reporter_report_watch_closed",
	"fleetcore_cluster_reporter_fleet_id",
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

func TestGoReachesEveryFunctionAndStatusOfTheHeader(t *testing.T) {
	header, source := string(must(os.ReadFile("../include/fleetcore.h"))), goSource()
	for _, function := range matches(`(?m)^\w[^(\n]*\b(fleetcore_\w+)\(`, header) {
		// Go's enums are their words.
		isNeedless := slices.Contains(needless, function[1]) || strings.HasSuffix(function[1], "_word")
		if strings.Contains(source, "C."+function[1]+"(") == isNeedless {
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
