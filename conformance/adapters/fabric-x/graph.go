package main

import (
	"bytes"
	"context"
	"fmt"
	"regexp"
	"runtime"
	"runtime/metrics"
	"slices"
	"time"

	"github.com/hyperledger/fabric-x-committer/service/coordinator/dependencygraph"
	"github.com/hyperledger/fabric-x-committer/utils/monitoring"
	"github.com/hyperledger/fabric-x-common/api/committerpb"
)

const (
	queueSize = 16
	patience  = 2 * time.Second
)

// A graph is Fabric-X's dependency manager, with the three queues by which its coordinator drives it.
type graph struct {
	incoming  chan *dependencygraph.TransactionBatch
	free      chan dependencygraph.TxNodeBatch
	validated chan dependencygraph.TxNodeBatch
	stop      context.CancelFunc

	batches    uint64
	running    map[position]*dependencygraph.TransactionNode
	unreported []position
}

func (g *graph) restart() {
	if g.stop != nil {
		g.stop()
	}
	ctx, stop := context.WithCancel(context.Background())
	*g = graph{
		incoming:  make(chan *dependencygraph.TransactionBatch, queueSize),
		free:      make(chan dependencygraph.TxNodeBatch, queueSize),
		validated: make(chan dependencygraph.TxNodeBatch, queueSize),
		stop:      stop,
		running:   map[position]*dependencygraph.TransactionNode{},
	}
	manager := dependencygraph.NewManager(&dependencygraph.Parameters{
		IncomingTxs:               g.incoming,
		OutgoingDepFreeTxsNode:    g.free,
		IncomingValidatedTxsNode:  g.validated,
		NumOfLocalDepConstructors: 3,
		WaitingTxsLimit:           100_000, // Fabric-X's default.
		PrometheusMetricsProvider: monitoring.NewProvider(),
	})
	go manager.Run(ctx)
}

func (g *graph) add(block uint64, transactions []transaction) {
	g.batches++
	batch := &dependencygraph.TransactionBatch{ID: g.batches}
	for index, tx := range transactions {
		batch.Txs = append(batch.Txs, tx.message(position{block, uint64(index)}))
	}
	g.incoming <- batch
}

// finish hands the node back. The coordinator does that whatever the verdict, after it marks one that
// failed verification.
func (g *graph) finish(at position, valid bool) error {
	node := g.running[at]
	if node == nil {
		return fmt.Errorf("%v is not running", at)
	}
	delete(g.running, at)
	if !valid {
		node.VCTx.PrelimInvalidTxStatus = new(committerpb.Status_ABORTED_SIGNATURE_INVALID)
	}
	g.validated <- dependencygraph.TxNodeBatch{node}
	return nil
}

func (g *graph) wait() {
	select {
	case nodes := <-g.free:
		g.start(nodes)
	case <-time.After(patience):
	}
}

// released gives all that the manager will release without more input, and has not been reported.
func (g *graph) released() (positions []position) {
	for settle(); len(g.free) > 0; settle() {
		g.start(<-g.free)
	}
	positions, g.unreported = g.unreported, nil
	return positions
}

func (g *graph) start(nodes dependencygraph.TxNodeBatch) {
	for _, node := range nodes {
		at := position{node.VCTx.Ref.BlockNum, uint64(node.VCTx.Ref.TxNum)}
		g.running[at] = node
		g.unreported = append(g.unreported, at)
	}
}

// settle yields until every other goroutine is blocked. A release that came too early could look legal if it
// were reported a request later. On one processor nothing else runs while we look, so the scheduler's count is exact.
func settle() {
	runnable := []metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}
	for metrics.Read(runnable); runnable[0].Value.Uint64() > 0; metrics.Read(runnable) {
		runtime.Gosched()
	}
	for runtime.GOMAXPROCS(0) > 1 && isBusy() {
		time.Sleep(50 * time.Microsecond)
	}
}

// blocked matches the heading of a goroutine's stack if only another goroutine can wake it.
var blocked = regexp.MustCompile(`^goroutine \d+ \[(chan |select|sync\.)`)

var stacks = make([]byte, 1<<16)

// isBusy stops the world, and so sees one instant on any number of processors.
func isBusy() bool {
	length := runtime.Stack(stacks, true)
	if length == len(stacks) {
		stacks = make([]byte, 2*length)
		return true
	}
	others := bytes.Split(stacks[:length], []byte("\n\n"))[1:]
	return slices.ContainsFunc(others, func(stack []byte) bool { return !blocked.Match(stack) })
}
