package main

import (
	"syscall"

	"github.com/hyperledger/fabric-protos-go/common"
	"github.com/hyperledger/fabric-protos-go/orderer"
	"github.com/hyperledger/fabric/common/channelconfig"
	"github.com/hyperledger/fabric/common/metrics/disabled"
	"github.com/hyperledger/fabric/orderer/common/blockcutter"
)

type traffic struct {
	MaxCount       uint32 `json:"max_count"`
	PreferredBytes uint32 `json:"preferred_bytes"`
	Events         []struct {
		Kind string
		Size int
	}
}

// limits is an orderer's configuration, of which the cutter asks only for the batch size.
type limits struct {
	channelconfig.Orderer
	size *orderer.BatchSize
}

func (l limits) OrdererConfig() (channelconfig.Orderer, bool) { return l, true }
func (l limits) BatchSize() *orderer.BatchSize                { return l.size }

// zeros is behind every envelope, since one may have 4 GiB. Unlike a slice that Go clears, it takes no memory.
var zeros = checked(syscall.Mmap(-1, 0, 1<<32, syscall.PROT_READ, syscall.MAP_ANON|syscall.MAP_PRIVATE))

// cut makes the calls that orderer/consensus/etcdraft/chain.go makes for each kind of event.
func cut(t traffic) (batches []object) {
	config := limits{size: &orderer.BatchSize{MaxMessageCount: t.MaxCount, PreferredMaxBytes: t.PreferredBytes}}
	cutter := blockcutter.NewReceiverImpl("channel", config, blockcutter.NewMetrics(&disabled.Provider{}))
	indexOf := map[*common.Envelope]int{}
	for index, event := range t.Events {
		// The size is split, so that a cutter which left out the signature would be caught.
		bytes := zeros[:event.Size]
		envelope := &common.Envelope{Payload: bytes[event.Size/2:], Signature: bytes[:event.Size/2]}
		indexOf[envelope] = index

		var blocks [][]*common.Envelope
		switch event.Kind {
		case "envelope":
			blocks, _ = cutter.Ordered(envelope)
		case "config":
			blocks = append(flush(cutter), []*common.Envelope{envelope})
		case "timeout":
			blocks = flush(cutter)
		}
		for _, block := range blocks {
			var indexes []int
			for _, one := range block {
				indexes = append(indexes, indexOf[one])
			}
			batches = append(batches, object{"after": index, "envelopes": indexes})
		}
	}
	return batches
}

func flush(cutter blockcutter.Receiver) [][]*common.Envelope {
	if pending := cutter.Cut(); len(pending) > 0 {
		return [][]*common.Envelope{pending}
	}
	return nil
}
