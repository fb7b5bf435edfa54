package main

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"
)

const page = "../../../docs/tutorial.md"

// TestMain lets the test's binary stand in for the example's, as the host and as the job's server.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && (os.Args[1] == "host" || os.Args[1] == "serve") {
		main()
		return
	}
	m.Run()
}

// blocks gives the page's fenced blocks in one language.
func blocks(t *testing.T, language string) (found []string) {
	text, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	for _, match := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```").FindAllSubmatch(text, -1) {
		found = append(found, string(match[1]))
	}
	return found
}

// A host is one run of the example.
type host struct {
	process *exec.Cmd
	input   io.Writer
	output  *bufio.Reader
}

// start runs the example in a folder, and waits for its first prompt.
func start(t *testing.T, folder string) *host {
	program, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	t.Cleanup(cancel)
	process := exec.CommandContext(ctx, program, "host")
	process.Dir, process.Stderr = folder, os.Stderr
	process.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	input, err := process.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	output, err := process.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := process.Start(); err != nil {
		t.Fatal(err)
	}
	h := &host{process, input, bufio.NewReader(output)}
	if printed := h.read(); printed != "" {
		t.Errorf("before its prompt, the example printed %q", printed)
	}
	return h
}

// read gives the output up to the next prompt, or to the end.
func (h *host) read() (printed string) {
	for {
		b, err := h.output.ReadByte()
		if err != nil {
			return printed
		}
		if printed += string([]byte{b}); strings.HasSuffix("\n"+printed, "\n> ") {
			return strings.TrimSuffix(printed, "> ")
		}
	}
}

// ask types a command, and gives its output. If the example has ended, there is none.
func (h *host) ask(command string) string {
	_, _ = io.WriteString(h.input, command+"\n")
	return h.read()
}

// kill stands in for Ctrl-C, which the example does not handle and a test's parent may have ignored.
func (h *host) kill() {
	_ = h.process.Process.Kill()
	_ = h.process.Wait()
}

// Pids and ports differ between runs, so the page's stand for real ones.
var varying = regexp.MustCompile(`pid \d+|127\.0\.0\.1:\d+`)

// standIns maps each pid and port of the page to the real one that was first printed in its place.
type standIns map[string]string

// fill gives what the page's output means in this run. So a pid that the page repeats must be the same process.
func (s standIns) fill(shown, printed string) string {
	actual := varying.FindAllString(printed, -1)
	for i, value := range varying.FindAllString(shown, len(actual)) {
		if s[value] == "" {
			s[value] = actual[i]
		}
	}
	return varying.ReplaceAllStringFunc(shown, func(value string) string { return s[value] })
}

func TestThePageShowsWhatTheExamplePrints(t *testing.T) {
	var session string
	for _, block := range blocks(t, "text") {
		if strings.HasPrefix(block, "$ ./tutorial\n") || strings.HasPrefix(block, "> ") {
			session += "\n" + strings.TrimSuffix(block, "\n")
		}
	}
	if !strings.Contains(session, "\n> ^C\n") || !strings.HasSuffix(session, "\n> stop\nevery server has stopped") {
		t.Fatalf("the page lacks a restart or the stop:%s", session)
	}

	folder, known := t.TempDir(), standIns{}
	var h *host
	defer func() {
		if t.Failed() && h != nil {
			h.kill()
			last := start(t, folder)
			last.ask("stop")
			last.kill()
		}
	}()
	for _, step := range regexp.MustCompile(`\n[$>] `).Split(session, -1)[1:] {
		switch command, shown, _ := strings.Cut(step+"\n", "\n"); command {
		case "./tutorial":
			h = start(t, folder)
		case "^C":
			h.kill()
		default:
			printed := h.ask(command)
			if printed != known.fill(shown, printed) {
				t.Fatalf("%q printed:\n%sThe page shows:\n%sIts pids and ports are %v", command, printed, shown, known)
			}
		}
	}
	if err := h.process.Wait(); err != nil {
		t.Fatal(err)
	}

	for _, value := range known {
		if pid, ok := strings.CutPrefix(value, "pid "); ok {
			if line, _ := os.ReadFile("/proc/" + pid + "/cmdline"); strings.Contains(string(line), "\x00serve\x00") {
				t.Errorf("the server with %s still runs", value)
			}
		}
	}
}

func TestThePageShowsTheExamplesJob(t *testing.T) {
	if shown := blocks(t, "hcl"); len(shown) != 1 || shown[0] != jobFile {
		t.Errorf("the page shows %q", shown)
	}
}

func TestAMistakenCommandIsAnsweredAndAnEmptyFleetStops(t *testing.T) {
	h := start(t, t.TempDir())
	defer h.kill()
	for _, step := range [][2]string{
		{"deploy", "the commands are: "},
		{"promote", "unknown job"},
		{"stop", "every server has stopped"},
	} {
		if printed := h.ask(step[0]); !strings.Contains(printed, step[1]) {
			t.Errorf("%q printed %q", step[0], printed)
		}
	}
}
