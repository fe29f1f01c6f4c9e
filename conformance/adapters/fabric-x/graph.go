package main

import (
	"context"
	"fmt"
	"runtime"
	"runtime/metrics"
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
	// The two numbers are those of Fabric-X's sample configuration.
	manager := dependencygraph.NewManager(&dependencygraph.Parameters{
		IncomingTxs:               g.incoming,
		OutgoingDepFreeTxsNode:    g.free,
		IncomingValidatedTxsNode:  g.validated,
		NumOfLocalDepConstructors: 1,
		WaitingTxsLimit:           100_000,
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
// were reported a request later. On one processor nothing else runs while we look, so no sleep is needed.
func settle() {
	runnable := []metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}
	for metrics.Read(runnable); runnable[0].Value.Uint64() > 0; metrics.Read(runnable) {
		runtime.Gosched()
	}
}
