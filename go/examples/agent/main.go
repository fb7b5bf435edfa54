// Agent runs this machine's share of the example server's jobs. It needs Linux, and listens on no port.
//
// It joins with FLEETCORE_JOIN_TOKEN, unless the server knows the file "password" in -data already. Tasks outlive
// the agent, and it adopts them when it starts again with the same -data. See docs/agents.md.
package main

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	fleetcore "github.com/fleetcore/fleetcore/go"
	"github.com/fleetcore/fleetcore/go/examples/internal/once"
)

var (
	address = flag.String("server", "", "the server's `URL`: https, or http on loopback")
	name    = flag.String("name", "", "this machine's `name` in the fleet")
	data    = flag.String("data", "", "the `directory` of the password and of the tasks' files")
	ca      = flag.String("ca", "", "a `file` of certificates in PEM, to trust in place of the system's")
)

func main() {
	settings := settingsFromFlags()
	flag.Parse()
	if *address == "" || *name == "" || *data == "" || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, *settings); err != nil && ctx.Err() == nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, settings fleetcore.ExecutorSettings) error {
	server, err := newServer(*address, *ca, *name)
	if err != nil {
		return err
	}
	if server.password, err = password(); err != nil {
		return err
	}
	nameFile := filepath.Join(*data, "name")
	joinedAs, err := os.ReadFile(nameFile)
	hasJoined := err == nil
	if hasJoined && string(joinedAs) != *name {
		return fmt.Errorf("%s belongs to the machine %q", *data, joinedAs)
	}
	// From here on it supervises the tasks that it had, whether or not the server answers.
	executor, err := fleetcore.OpenExecutor(filepath.Join(*data, "tasks"), settings)
	if err != nil {
		return err
	}
	defer executor.Close()
	// An agent that has joined may have tasks, so a refusal does not end it.
	if err := server.join(ctx, strings.TrimSpace(os.Getenv("FLEETCORE_JOIN_TOKEN"))); err != nil && !hasJoined {
		return err
	}
	if _, err := once.Write(nameFile, []byte(*name)); err != nil {
		return err
	}
	for {
		message, err := executor.NextMessage(ctx)
		if err != nil {
			return err
		}
		// The server holds a message until it has news, so the next must be able to overtake it. Each is also a
		// heartbeat. The executor repeats whatever gets lost.
		go func() {
			answer, err := server.post(ctx, "exchange", message)
			if err == nil {
				err = executor.Receive(answer)
			}
			server.note(ctx, err)
		}()
	}
}

// password is on disk before the server hears of it, so no crash can lock the agent out of its own name.
func password() (string, error) {
	// A task that runs as another user must be able to reach its directory.
	if err := os.MkdirAll(*data, 0o711); err != nil {
		return "", err
	}
	fresh := make([]byte, 32)
	if _, err := rand.Read(fresh); err != nil {
		return "", err
	}
	kept, err := once.Write(filepath.Join(*data, "password"), hex.AppendEncode(nil, fresh))
	return strings.TrimSpace(string(kept)), err
}
