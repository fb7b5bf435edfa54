// Server runs jobs on this host, and serves Nomad's HTTP API for the nomad command and Traefik. It needs Linux.
//
// The write token is NOMAD_TOKEN, and the read token NOMAD_READ_TOKEN. Tasks outlive the server, and it adopts
// them when it starts again with the same -data.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	fleetcore "github.com/fleetcore/fleetcore/go"
)

var (
	listen   = flag.String("listen", "127.0.0.1:4646", "the `address` to serve on")
	data     = flag.String("data", "", "the `directory` of the store and of the tasks' files")
	machines = flag.Int("machines", 1, "how many local machines there should be at least")
	cert     = flag.String("cert", "", "a certificate `file` in PEM, to serve HTTPS")
	key      = flag.String("key", "", "the `file` of its key")
)

func main() {
	flag.Parse()
	if *data == "" || *machines < 0 || (*cert == "") != (*key == "") || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	if err := os.MkdirAll(*data, 0o700); err != nil {
		return err
	}
	engine, err := fleetcore.Open(ctx, fleetcore.Config{
		JournalKind: fleetcore.JournalFile,
		File:        fleetcore.FileSection{Path: filepath.Join(*data, "store")},
		BrokerKind:  fleetcore.BrokerLocal,
		RunnerKind:  fleetcore.RunnerLocal,
		Local:       fleetcore.LocalSection{Root: filepath.Join(*data, "machines")},
		Logger:      slog.Default(),
	})
	if err != nil {
		return err
	}
	defer engine.Close()
	for number := 1; number <= *machines; number++ {
		if err := addMachine(ctx, engine, fmt.Sprint("local-", number)); err != nil {
			return err
		}
	}
	tokens := fleetcore.Authorizer{WriteToken: os.Getenv("NOMAD_TOKEN"), ReadToken: os.Getenv("NOMAD_READ_TOKEN")}
	if tokens.WriteToken+tokens.ReadToken == "" {
		log.Print("NOMAD_TOKEN is not set, so every request is refused")
	}
	api, err := engine.NomadAPI(tokens)
	if err != nil {
		return err
	}
	defer api.Close()
	return serve(ctx, api)
}

// addMachine adds it unless the store has it, and waits until it has been launched.
func addMachine(ctx context.Context, engine *fleetcore.Engine, id string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	answers, err := engine.Provisioner().Ensure(ctx, fleetcore.MachineSpec{ID: id})
	if err != nil {
		return err
	}
	if answers[0].Error != nil {
		return fmt.Errorf("machine %s: %v", id, answers[0].Error)
	}
	interest := fleetcore.Interest{Topics: []fleetcore.Topic{fleetcore.TopicMachines}, Machine: id, Since: new(fleetcore.Index)}
	for event, err := range engine.Events(ctx, interest) {
		if err != nil {
			return fmt.Errorf("machine %s is not ready: %w", id, err)
		}
		if event.Machine != nil && event.Machine.Readiness != fleetcore.ReadinessPending {
			break
		}
	}
	return nil
}

func serve(ctx context.Context, handler http.Handler) error {
	listener, err := net.Listen("tcp", *listen)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if *cert != "" {
		fmt.Printf("listening on https://%s\n", listener.Addr())
		err = server.ServeTLS(listener, *cert, *key)
	} else {
		if !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
			log.Print("without -cert, tokens cross the network in the clear")
		}
		fmt.Printf("listening on http://%s\n", listener.Addr())
		err = server.Serve(listener)
	}
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}
