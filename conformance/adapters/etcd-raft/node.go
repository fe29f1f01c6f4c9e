package main

import (
	"encoding/json"
	"errors"
	"io"
	"log"
	"strconv"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
	"google.golang.org/protobuf/proto"
)

// The library limits a message in bytes, and this is about what one of our entries takes.
const entryBytes = 7

// A node's storage is its disk. All else is built from that at a restart.
type node struct {
	config  raft.Config
	storage *raft.MemoryStorage
	raw     *raft.RawNode
	applied uint64
	members *pb.ConfState
	values  []int
}

func newNode(id, members, maxEntries uint64) *node {
	first := &pb.ConfState{}
	for member := uint64(1); member <= members; member++ {
		first.Voters = append(first.Voters, member)
	}
	storage, one := raft.NewMemoryStorage(), proto.Uint64(1)
	genesis := &pb.SnapshotMetadata{ConfState: first, Index: one, Term: one}
	must(storage.ApplySnapshot(&pb.Snapshot{Data: []byte("[]"), Metadata: genesis}))
	must(storage.SetHardState(&pb.HardState{Term: one, Commit: one}))
	// As in Fabric's etcdraft chain, but for the size of a message.
	n := &node{storage: storage, config: raft.Config{
		ID:                        id,
		ElectionTick:              10,
		HeartbeatTick:             1,
		MaxSizePerMsg:             maxEntries * entryBytes,
		MaxInflightMsgs:           5,
		Storage:                   storage,
		PreVote:                   !*plain,
		CheckQuorum:               !*plain,
		DisableProposalForwarding: true,
		Logger:                    &raft.DefaultLogger{Logger: log.New(io.Discard, "", 0)},
	}}
	n.restart()
	return n
}

func (n *node) restart() {
	n.restore(checked(n.storage.Snapshot()))
	config := n.config
	config.Applied = n.applied
	n.raw = checked(raft.NewRawNode(&config))
}

func (n *node) restore(snapshot *pb.Snapshot) {
	n.applied, n.members, n.values = snapshot.GetMetadata().GetIndex(), snapshot.GetMetadata().GetConfState(), nil
	must(json.Unmarshal(snapshot.GetData(), &n.values))
}

func (n *node) leads() bool {
	return n.raw.BasicStatus().RaftState == raft.StateLeader
}

// heartbeat first gives up on unanswered snapshots, since the library waits for ever to hear of their fate.
func (n *node) heartbeat() {
	for id, progress := range n.raw.Status().Progress {
		if progress.State == tracker.StateSnapshot {
			n.raw.ReportSnapshot(id, raft.SnapshotFailure)
		}
	}
	n.raw.Tick()
}

func (n *node) propose(value int, add, remove uint64) {
	data := []byte(strconv.Itoa(value))
	var err error
	switch {
	case add != 0:
		err = n.raw.ProposeConfChange(&pb.ConfChange{Type: pb.ConfChangeAddNode.Enum(), NodeId: &add, Context: data})
	case remove != 0:
		err = n.raw.ProposeConfChange(&pb.ConfChange{Type: pb.ConfChangeRemoveNode.Enum(), NodeId: &remove, Context: data})
	default:
		err = n.raw.Propose(data)
	}
	if !errors.Is(err, raft.ErrProposalDropped) {
		must(err)
	}
}

func (n *node) receive(message *pb.Message) {
	if err := n.raw.Step(message); !errors.Is(err, raft.ErrStepPeerNotFound) {
		must(err)
	}
}

func (n *node) compact() {
	n.snapshot()
	if err := n.storage.Compact(n.applied); !errors.Is(err, raft.ErrCompacted) {
		must(err)
	}
}

func (n *node) snapshot() {
	_, err := n.storage.CreateSnapshot(n.applied, n.members, checked(json.Marshal(n.values)))
	if !errors.Is(err, raft.ErrSnapOutOfDate) {
		must(err)
	}
}

// drain saves and applies all that is ready, and returns what is to be sent.
func (n *node) drain() (messages []*pb.Message) {
	for n.raw.HasReady() {
		ready := n.raw.Ready()
		if !raft.IsEmptySnap(ready.Snapshot) {
			must(n.storage.ApplySnapshot(ready.Snapshot))
			n.restore(ready.Snapshot)
		}
		must(n.storage.Append(ready.Entries))
		if !raft.IsEmptyHardState(ready.HardState) {
			must(n.storage.SetHardState(ready.HardState))
		}
		for _, entry := range ready.CommittedEntries {
			n.apply(entry)
		}
		messages = append(messages, ready.Messages...)
		n.raw.Advance(ready)
	}
	return messages
}

func (n *node) apply(entry *pb.Entry) {
	n.applied = entry.GetIndex()
	if entry.GetType() != pb.EntryConfChange {
		n.record(entry.GetData())
		return
	}
	change := &pb.ConfChange{}
	must(proto.Unmarshal(entry.GetData(), change))
	n.record(change.GetContext())
	n.members = n.raw.ApplyConfChange(change)
	// A new member refuses a snapshot that does not list it.
	if change.GetType() == pb.ConfChangeAddNode {
		n.snapshot()
	}
}

func (n *node) record(data []byte) {
	if len(data) > 0 {
		n.values = append(n.values, checked(strconv.Atoi(string(data))))
	}
}
