// Server runs jobs on this host or on agents, and serves Nomad's HTTP API for the nomad command and Traefik. It needs
// Linux.
//
// The write token is NOMAD_TOKEN, and the read token NOMAD_READ_TOKEN. Agents join with FLEETCORE_JOIN_TOKEN: see
// docs/agents.md. Tasks outlive the server, and it adopts them when it starts again with the same -data.
package main

import (
	"context"
	"crypto/tls"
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
	"strings"
	"syscall"
	"time"

	fleetcore "github.com/fleetcore/fleetcore/go"
)

// Agents beat three times in this time, which lets the brake tell a lost machine from a lost network.
const heartbeatTTL = 15 * time.Second

var (
	listen   = flag.String("listen", "127.0.0.1:4646", "the `address` to serve on; any but loopback needs -cert")
	data     = flag.String("data", "", "the `directory` of the store and of the tasks' files")
	machines = flag.Uint("machines", 0, "how many local machines there should be at least (default 1, or none with agents)")
	cert     = flag.String("cert", "", "a certificate `file` in PEM, to serve HTTPS")
	key      = flag.String("key", "", "the `file` of its key")
	ec2      = flag.String("ec2", "", "a `file` of EC2 settings, to launch machines there and not on this host")
	pool     = flag.String("pool", "", "the `file` of a pool's spec, to launch machines as work needs them")
)

func main() {
	flag.Parse()
	if *data == "" || (*cert == "") != (*key == "") || flag.NArg() > 0 {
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
	tokens := fleetcore.Authorizer{WriteToken: os.Getenv("NOMAD_TOKEN"), ReadToken: os.Getenv("NOMAD_READ_TOKEN")}
	if tokens.WriteToken+tokens.ReadToken == "" {
		log.Print("NOMAD_TOKEN is not set, so every request to Nomad's API is refused")
	}
	joinToken := strings.TrimSpace(os.Getenv("FLEETCORE_JOIN_TOKEN"))
	if joinToken != "" && (joinToken == strings.TrimSpace(tokens.WriteToken) || joinToken == strings.TrimSpace(tokens.ReadToken)) {
		return errors.New("FLEETCORE_JOIN_TOKEN must differ from Nomad's tokens, or every agent could use the API")
	}
	server, listener, err := bind()
	if err != nil {
		return err
	}
	// Those that have joined stay when the token is withdrawn.
	joined := filepath.Join(*data, "agents")
	names, _ := os.ReadDir(joined)
	hasAgents := joinToken != "" || *ec2 != "" || len(names) > 0
	if err := os.MkdirAll(joined, 0o700); err != nil {
		return err
	}
	engine, err := open(ctx, hasAgents)
	if err != nil {
		return err
	}
	defer engine.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := addMachines(ctx, engine, hasAgents); err != nil {
		return err
	}
	api, err := engine.NomadAPI(tokens)
	if err != nil {
		return err
	}
	defer api.Close()
	agents := &agents{members: members{engine, joined, joinToken}, open: map[string]int{}}
	// A ServeMux would redirect the paths of some jobs and variables.
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/agent/") {
			agents.ServeHTTP(w, r)
		} else if r.URL.Path == "/metrics" {
			serveMetrics(w, r, engine, tokens)
		} else {
			api.ServeHTTP(w, r)
		}
	})
	return serve(ctx, server, listener)
}

// serveMetrics answers Prometheus, which sends either of Nomad's tokens as its bearer token.
func serveMetrics(w http.ResponseWriter, r *http.Request, engine *fleetcore.Engine, tokens fleetcore.Authorizer) {
	offered := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	is := func(token string) bool { return matches(digest(strings.TrimSpace(token)), offered) }
	if offered == "" || !(is(tokens.ReadToken) || is(tokens.WriteToken)) {
		http.Error(w, "Permission denied", http.StatusForbidden)
		return
	}
	w.Header().Set("Content-Type", "text/plain; version=0.0.4")
	fmt.Fprint(w, engine.Metrics().Prometheus())
}

func open(ctx context.Context, hasAgents bool) (_ *fleetcore.Engine, err error) {
	config := fleetcore.Config{
		JournalKind: fleetcore.JournalFile,
		File:        fleetcore.FileSection{Path: filepath.Join(*data, "store")},
		Logger:      slog.Default(),
	}
	if hasAgents {
		// This refuses only the jobs that no agent could run. Each agent holds tasks to its own flags.
		config.Executors = &fleetcore.ExecutorSettings{Trust: fleetcore.TrustAll()}
		config.HeartbeatTTL = heartbeatTTL
	}
	if *ec2 == "" {
		config.BrokerKind, config.RunnerKind = fleetcore.BrokerLocal, fleetcore.RunnerLocal
		config.Local.Root = filepath.Join(*data, "machines")
	} else {
		config.BrokerKind = fleetcore.BrokerEC2
		if config.EC2, err = readDocument(*ec2, fleetcore.ParseEC2Settings); err != nil {
			return nil, err
		}
	}
	return fleetcore.Open(ctx, config)
}

func bind() (*http.Server, net.Listener, error) {
	server := &http.Server{ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	if *cert != "" {
		pair, err := tls.LoadX509KeyPair(*cert, *key)
		if err != nil {
			return nil, nil, err
		}
		server.TLSConfig = &tls.Config{Certificates: []tls.Certificate{pair}}
	}
	address, err := net.ResolveTCPAddr("tcp", *listen)
	if err != nil {
		return nil, nil, err
	}
	if *cert == "" && !address.IP.IsLoopback() {
		return nil, nil, errors.New("plain HTTP is refused except on loopback: give -cert and -key")
	}
	listener, err := net.ListenTCP("tcp", address)
	return server, listener, err
}

func serve(ctx context.Context, server *http.Server, listener net.Listener) (err error) {
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if server.TLSConfig != nil {
		fmt.Printf("listening on https://%s\n", listener.Addr())
		err = server.ServeTLS(listener, "", "")
	} else {
		fmt.Printf("listening on http://%s\n", listener.Addr())
		err = server.Serve(listener)
	}
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}
