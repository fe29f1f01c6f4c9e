package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

const (
	electionTicks = 10
	maxUnstored   = 5
	messageBytes  = 250 // About three blocks.
)

type settings struct {
	preVote, checkQuorum, stepDownOnRemoval bool
	// A founder's log begins with an entry for each founder, as in Fabric, or else with a snapshot at index 1.
	bootstrap bool
}

// A block holds one envelope. No other block holds the same, so its number serves as the block's hash.
type block struct {
	Number, Envelope, Previous int
	Sequence                   int      // How many configs there are so far.
	Consenters                 []uint64 // Only in a config.
}

// An orderer does around the library what Fabric's chain does: it cuts blocks, stores them and takes snapshots.
type orderer struct {
	config  raft.Config
	cluster *cluster
	log     *logger

	// On disk. The first block is the genesis block.
	storage *raft.MemoryStorage
	blocks  []block

	raw       *raft.RawNode
	committed []*pb.Entry // Not yet applied.
	applied   uint64
	last      block // The last that it applied.
	members   *pb.ConfState
	tip       *block // The parent of the next block, while it may cut.
}

func newOrderer(id uint64, c *cluster, chosen settings, events *logger) *orderer {
	o := &orderer{cluster: c, log: events, storage: raft.NewMemoryStorage(), blocks: []block{{}}}
	o.config = raft.Config{
		ID:                        id,
		ElectionTick:              electionTicks,
		HeartbeatTick:             1,
		MaxSizePerMsg:             messageBytes,
		MaxInflightMsgs:           maxUnstored,
		Storage:                   o.storage,
		PreVote:                   chosen.preVote,
		CheckQuorum:               chosen.checkQuorum,
		StepDownOnRemoval:         chosen.stepDownOnRemoval,
		DisableProposalForwarding: true,
		Logger:                    &raft.DefaultLogger{Logger: log.New(io.Discard, "", 0)},
	}
	if !chosen.bootstrap {
		one := proto.Uint64(1)
		genesis := &pb.SnapshotMetadata{ConfState: &pb.ConfState{Voters: c.founders}, Index: one, Term: one}
		must(o.storage.ApplySnapshot(&pb.Snapshot{Data: checked(json.Marshal(block{})), Metadata: genesis}))
		must(o.storage.SetHardState(&pb.HardState{Term: one, Commit: one}))
	} else if slices.Contains(c.founders, id) {
		var peers []raft.Peer
		for _, founder := range c.founders {
			peers = append(peers, raft.Peer{ID: founder})
		}
		o.raw = checked(raft.NewRawNode(&o.config))
		must(o.raw.Bootstrap(peers))
		o.save(o.raw.Ready())
	}
	o.start()
	return o
}

// start builds all that is in memory from the disk. As in Fabric, the entries before the snapshot are gone.
func (o *orderer) start() {
	snapshot := checked(o.storage.Snapshot())
	o.restore(snapshot)
	o.dropUpTo(o.applied)
	o.raw, o.tip = checked(raft.NewRawNode(&o.config)), nil
	o.log.start(o, snapshot)
	o.call(nil, func() {})
}

func (o *orderer) restart() {
	hard, _, err := o.storage.InitialState()
	must(err)
	switch {
	case *wrong == "loses-vote":
		must(o.storage.SetHardState(&pb.HardState{Term: new(hard.GetTerm()), Commit: new(hard.GetCommit())}))
	case *wrong == "loses-log":
		// It keeps what has committed. The library would notice if it lost that too.
		kept := raft.NewMemoryStorage()
		if snapshot := checked(o.storage.Snapshot()); !raft.IsEmptySnap(snapshot) {
			must(kept.ApplySnapshot(snapshot))
		}
		must(kept.Append(slices.DeleteFunc(o.entries(), func(e *pb.Entry) bool { return e.GetIndex() > hard.GetCommit() })))
		must(kept.SetHardState(hard))
		o.storage, o.config.Storage = kept, kept
	}
	o.start()
}

// call has the library take an input. Then it saves, logs and sends all that comes of that.
// A change of consenters is applied before the next input, and other entries may wait.
func (o *orderer) call(cause event, input func()) {
	before := o.raw.BasicStatus()
	input()
	for cause != nil || o.raw.HasReady() {
		ready := o.raw.Ready()
		o.save(ready)
		o.log.steps(o, cause, before, ready)
		for _, message := range ready.Messages {
			o.cluster.send(message)
		}
		if !o.leads() {
			o.tip = nil
		}
		cause, before = nil, o.raw.BasicStatus()
		o.raw.Advance(ready)
	}
	for _, entry := range slices.Backward(o.committed) {
		if entry.GetType() == pb.EntryConfChange {
			o.applyUpTo(entry.GetIndex())
			return
		}
	}
}

func (o *orderer) save(ready raft.Ready) {
	if !raft.IsEmptySnap(ready.Snapshot) {
		must(o.storage.ApplySnapshot(ready.Snapshot))
		o.restore(ready.Snapshot)
	}
	must(o.storage.Append(ready.Entries))
	if !raft.IsEmptyHardState(ready.HardState) {
		must(o.storage.SetHardState(ready.HardState))
	}
	o.committed = append(o.committed, ready.CommittedEntries...)
}

func (o *orderer) restore(snapshot *pb.Snapshot) {
	o.applied, o.members = snapshot.GetMetadata().GetIndex(), snapshot.GetMetadata().GetConfState()
	o.committed, o.last = nil, lastBlockOf(snapshot)
}

func (o *orderer) leads() bool { return o.raw.BasicStatus().RaftState == raft.StateLeader }

// tick lets only a leader's clock fire. The library draws the others' timeouts from a source that has no seed.
func (o *orderer) tick() {
	if o.leads() {
		o.call(nil, o.raw.Tick)
		return
	}
	for range electionTicks / 2 {
		o.raw.TickQuiesced()
	}
}

func (o *orderer) timeout() {
	o.call(nil, func() { must(o.raw.Campaign()) })
}

func (o *orderer) transferLeadership(to uint64) {
	if o.leads() {
		o.call(nil, func() { o.raw.TransferLeader(to) })
	}
}

// receive fetches the blocks of a snapshot before the library sees it. Fabric does so afterwards.
func (o *orderer) receive(message *pb.Message) {
	donor := o.cluster.orderers[message.GetFrom()-1]
	for *wrong != "installs-first" && len(o.blocks) <= lastBlockOf(message.GetSnapshot()).Number {
		fetched := donor.blocks[len(o.blocks)]
		o.blocks = append(o.blocks, fetched)
		o.log.catchUp(o, fetched)
	}
	o.call(receiveEvent(message), func() {
		if err := o.raw.Step(message); !errors.Is(err, raft.ErrStepPeerNotFound) {
			must(err)
		}
	})
}

func (o *orderer) reportDelivery(message *pb.Message, lost bool) {
	status := raft.SnapshotFinish
	if lost {
		status = raft.SnapshotFailure
		o.call(nil, func() { o.raw.ReportUnreachable(message.GetTo()) })
	}
	if message.GetType() == pb.MsgSnap {
		o.call(nil, func() { o.raw.ReportSnapshot(message.GetTo(), status) })
	}
}

// submit cuts a block, if it may. A config block goes in the same entry as its change, where Fabric uses two.
func (o *orderer) submit(envelope int, change *pb.ConfChange) {
	if o.leads() && o.tip == nil && o.applied == checked(o.storage.LastIndex()) {
		o.tip = new(o.blocks[len(o.blocks)-1])
		o.log.write(o, event{"event": "start_cutting"})
	}
	if o.tip == nil || o.tip.Number-(len(o.blocks)-1) >= maxUnstored {
		return
	}
	cut := block{Number: o.tip.Number + 1, Envelope: envelope, Previous: o.tip.Envelope, Sequence: o.tip.Sequence}
	tip, err := &cut, error(nil)
	if change == nil {
		err = o.raw.Propose(checked(json.Marshal(cut)))
	} else {
		cut.Consenters = slices.DeleteFunc(slices.Clone(o.members.GetVoters()), func(id uint64) bool { return id == change.GetNodeId() })
		if change.GetType() == pb.ConfChangeAddNode {
			cut.Consenters = append(cut.Consenters, change.GetNodeId())
		}
		cut.Sequence++
		change.Context = checked(json.Marshal(cut))
		tip, err = nil, o.raw.ProposeConfChange(change)
	}
	if !errors.Is(err, raft.ErrProposalDropped) {
		must(err)
		o.tip = tip
		o.call(submitEvent(cut), func() {})
	}
}

func (o *orderer) applyUpTo(index uint64) {
	for len(o.committed) > 0 && o.applied < index {
		entry := o.committed[0]
		o.committed, o.applied = o.committed[1:], entry.GetIndex()
		written := event{"event": "write_block"}
		held, change := contentsOf(entry)
		if held != nil {
			o.last = *held
			if held.Number == len(o.blocks) {
				o.blocks = append(o.blocks, *held)
				written["stored"] = hashOf(held.Envelope)
			}
		}
		o.log.write(o, written)
		if change != nil {
			o.call(nil, func() { o.members = o.raw.ApplyConfChange(change) })
		}
	}
}

// compact takes a snapshot, and like Fabric keeps a few entries before it for slow followers.
func (o *orderer) compact(kept uint64) {
	if o.last.Number == 0 || o.applied == checked(o.storage.Snapshot()).GetMetadata().GetIndex() {
		return
	}
	checked(o.storage.CreateSnapshot(o.applied, o.members, checked(json.Marshal(o.last))))
	if o.dropUpTo(o.applied - kept) {
		o.log.write(o, event{"event": "compact"})
	}
}

func (o *orderer) dropUpTo(index uint64) bool {
	if index < checked(o.storage.FirstIndex()) {
		return false
	}
	must(o.storage.Compact(index))
	return true
}

func (o *orderer) entries() []*pb.Entry {
	first, last := checked(o.storage.FirstIndex()), checked(o.storage.LastIndex())
	if last < first {
		return nil
	}
	return slices.Clone(checked(o.storage.Entries(first, last+1, ^uint64(0))))
}

func contentsOf(entry *pb.Entry) (held *block, change *pb.ConfChange) {
	data := entry.GetData()
	if entry.GetType() == pb.EntryConfChange {
		change = &pb.ConfChange{}
		must(proto.Unmarshal(data, change))
		data = change.GetContext()
	}
	if len(data) > 0 {
		must(json.Unmarshal(data, &held))
	}
	return held, change
}

func lastBlockOf(snapshot *pb.Snapshot) (last block) {
	if data := snapshot.GetData(); len(data) > 0 {
		must(json.Unmarshal(data, &last))
	}
	return last
}

func hashOf(envelope int) string { return fmt.Sprint("h", envelope) }
