package fleetcore

// #include <fleetcore.h>
import "C"

import (
	"context"
	"sync/atomic"
	"time"
)

// EtcdSettings say where the etcd journal is. Only Endpoints is required.
type EtcdSettings struct {
	_               growing
	Endpoints       []string      // The members' client URLs, such as https://10.0.0.1:2379.
	Prefix          string        // What this fleet's keys start with; /fleetcore by default.
	CAFile          string        `wire:"ca_file"` // The certificate authorities to trust; the system's by default.
	CertificateFile string        // The client certificate to present.
	KeyFile         string        // That certificate's private key.
	RequestTimeout  time.Duration // How long one member has to answer; 3 seconds.
	// DisableCompact leaves etcd's history alone, for a cluster in which something else compacts it.
	DisableCompact bool `wire:"compact,not"`
	// KeepHistory is how much history a compaction leaves if etcd has other users; 1 hour.
	// Once half of etcd's quota is in use, it leaves none.
	KeepHistory *time.Duration
}

// LeadershipSettings say how an engine shares a journal with others.
type LeadershipSettings struct {
	_     growing
	Name  string        // What the others call this engine, such as its host's address; random by default.
	Lease time.Duration // How long the others wait for a silent leader; 10 seconds.
	Poll  time.Duration // How often a follower asks for batches and the lease; 200 milliseconds.
	// FollowOnly makes an engine that only reads, and never leads. The journal must have an
	// election and a fleet.
	FollowOnly bool
	// Drop names the fleet's parts without which this engine may lead. Once it does, they are no
	// longer the fleet's.
	Drop []Part
}

// A Part is a port or component that a fleet is run with, and that its leader must have.
type Part string

// The parts.
const (
	PartRunner       Part = "runner"
	PartBroker       Part = "broker"
	PartCluster      Part = "cluster" // One that the application worker drives.
	PartCatalog      Part = "catalog" // Config.Images or Config.Agents.
	PartAnalyzer     Part = "analyzer"
	PartVault        Part = "vault"
	PartHeartbeats   Part = "heartbeats" // Config.HeartbeatTTL.
	PartScheduler    Part = "scheduler"
	PartWatcher      Part = "watcher"
	PartOwnScheduler Part = "own-scheduler" // Config.DisableScheduler.
	PartOwnWatcher   Part = "own-watcher"   // Config.DisableWatcher.
)

// Leadership says who leads the fleet, as far as one engine knows.
type Leadership struct {
	_       growing
	Leading bool   // Whether this engine leads. If not, it refuses commands and its reads may be stale.
	Name    string // This engine's name.
	Leader  string // Empty between leaders, and while the journal cannot be reached.
	Epoch   uint64 // The newest that this engine has heard of. Each leader has a higher one than the last.
	Lacks   []Part // The fleet's parts that this engine lacks. With any, it does not lead.
}

// Leadership says who leads the fleet. It never blocks, and still answers after Close. Changes come
// as the notices [NoticeElected], [NoticeFollowing] and [NoticeFenced].
func (e *Engine) Leadership() Leadership {
	leadership, err := request[Leadership](context.Background(), e, func(f *frame) status {
		return C.fleetcore_engine_leadership(f.engine, f.result, f.err)
	})
	if final := e.final.Load(); err != nil && final != nil {
		return final.leadership
	}
	return leadership
}

type markKey struct{}

// Marked gives a context for queries, and a function that says whether a follower has answered any
// of them. Such an answer may lack the leader's latest writes.
func Marked(ctx context.Context) (marked context.Context, stale func() bool) {
	mark := new(atomic.Bool)
	return context.WithValue(ctx, markKey{}, mark), mark.Load
}

func (f *frame) markIfStale(ctx context.Context) {
	if result := *f.result; result != nil && result.stale {
		if mark, ok := ctx.Value(markKey{}).(*atomic.Bool); ok {
			mark.Store(true)
		}
	}
}

// An Election is a [Journal] that several engines share. They campaign for its lease, and never
// Claim. The lease only decides when another engine takes over: epochs keep the journal safe. Its
// methods may run beside the journal's, and should give up within a third of the lease.
type Election interface {
	// Campaign is one atomic step. If the lease is running and is that of bid.Epoch, it is renewed.
	// If none is running, the epoch durably rises by one and the bidder gets its lease.
	Campaign(ctx context.Context, bid Bid) (Term, error)
	// Resign ends the lease at once, if it is that of epoch. Its holder calls this, and so does an
	// engine that has ports which the holder lacks.
	Resign(ctx context.Context, epoch uint64) error
}

// A LeaseReader is an [Election] that can tell an engine which may not lead who does.
type LeaseReader interface {
	// Holder says who holds the lease, as to a bid that lost, and changes nothing. now is as in a [Bid].
	Holder(ctx context.Context, now time.Time) (Term, error)
}

// A Bid is an engine's request to lead, or to go on leading.
type Bid struct {
	_     growing
	Name  string        // What the others are to call it. Two engines may have one name.
	Epoch uint64        // The epoch whose lease it holds; zero for none.
	Lease time.Duration // A lease that is won must run for at least this long from the start of the call.
	Now   time.Time     // The time on its clock, for a journal that has no clock of its own.
}

// A Term says who holds the lease after a [Bid].
type Term struct {
	_      growing
	Epoch  uint64 // The journal's newest epoch.
	Won    bool   // Whether the bid took or renewed the lease.
	Leader string // If not, the name of the engine that holds it.
}

//export fleetcore_go_journal_campaign
func fleetcore_go_journal_campaign(handle C.uintptr_t, native *C.fleetcore_call, bid *C.fleetcore_bid) C.uint32_t {
	return serve(handle, native, func(c *call) error {
		lease, now := time.Duration(bid.lease_ms)*time.Millisecond, time.Unix(0, int64(bid.now)).UTC()
		term, err := c.host.(Election).Campaign(c.ctx, Bid{Name: C.GoString(bid.name), Epoch: uint64(bid.epoch), Lease: lease, Now: now})
		return c.addTerm(term, err)
	})
}

//export fleetcore_go_journal_holder
func fleetcore_go_journal_holder(handle C.uintptr_t, native *C.fleetcore_call, now C.uint64_t) C.uint32_t {
	return serve(handle, native, func(c *call) error {
		return c.addTerm(c.host.(LeaseReader).Holder(c.ctx, time.Unix(0, int64(now)).UTC()))
	})
}

func (c *call) addTerm(term Term, err error) error {
	if err == nil {
		leader := c.copy(sanitize(term.Leader))
		c.check(C.fleetcore_call_add_term(c.native, C.uint64_t(term.Epoch), C.bool(term.Won), leader, c.err))
	}
	return err
}

//export fleetcore_go_journal_resign
func fleetcore_go_journal_resign(handle C.uintptr_t, native *C.fleetcore_call, epoch C.uint64_t) C.uint32_t {
	return serve(handle, native, func(c *call) error { return c.host.(Election).Resign(c.ctx, uint64(epoch)) })
}
