package main

// The logger reports what the library did, from its Status, its Ready and its storage. It knows no rule of the spec.
// It translates only this:
//
//   - The library names no steps, so a step is told by what a call changed. See `changeOf`.
//   - One call may receive a message and then change role or commit. The state between is hidden, and left out.
//   - Each message that is no reply gets an event of its own, after the step that caused it.
//   - The kinds of messages have other names. See `kinds` and `messageOf`.
//   - The snapshot index is that of the last entry dropped. With no snapshot, the consenters are the founders.

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

const unlimited = 1<<30 - 1

type event = map[string]any

var roles = map[raft.StateType]string{
	raft.StateFollower: "follower", raft.StatePreCandidate: "precandidate", raft.StateCandidate: "candidate", raft.StateLeader: "leader",
}

// For each type of message, its kind, and the event that sends it unless it is a reply.
var kinds = map[pb.MessageType]struct{ kind, event string }{
	pb.MsgPreVote:       {"PreVote", "request_vote"},
	pb.MsgVote:          {"Vote", "request_vote"},
	pb.MsgApp:           {"Append", "replicate"},
	pb.MsgHeartbeat:     {"Heartbeat", "replicate"},
	pb.MsgSnap:          {"Snapshot", "replicate"},
	pb.MsgTimeoutNow:    {"Outdated", "tell_term"},
	pb.MsgPreVoteResp:   {"PreVoted", ""},
	pb.MsgVoteResp:      {"Voted", ""},
	pb.MsgAppResp:       {"Accepted", ""},
	pb.MsgHeartbeatResp: {"Outdated", ""},
}

type logger struct {
	lines         *json.Encoder
	channel, name string
	founders      []uint64
}

func createLogs(folder string) (files []*os.File, err error) {
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return nil, err
	}
	for id := uint64(1); id <= nodes; id++ {
		file, err := os.Create(filepath.Join(folder, nameOf(id)+".jsonl"))
		if err != nil {
			return nil, err
		}
		must(json.NewEncoder(file).Encode(event{"format": 1, "node": nameOf(id)}))
		files = append(files, file)
	}
	return files, nil
}

func newLogger(file *os.File, seed, id uint64, founders []uint64) *logger {
	return &logger{json.NewEncoder(file), fmt.Sprint("seed-", seed), nameOf(id), founders}
}

// write logs the steps of one call, and the state after the last.
func (l *logger) write(o *orderer, steps ...event) {
	for i, step := range steps {
		step["event"], step["channel"] = fmt.Sprint("ordering.", step["event"]), l.channel
		if i == len(steps)-1 {
			step["state"] = stateOf(o)
		}
		must(l.lines.Encode(step))
	}
}

func (l *logger) start(o *orderer, snapshot *pb.Snapshot) {
	found := snapshotOf(snapshot)
	if raft.IsEmptySnap(snapshot) {
		found["consenters"] = namesOf(l.founders)
	}
	l.write(o, event{
		"event": "start", "name": l.name, "genesis": hashOf(0), "config": configOf(l.founders, 0),
		"max_unstored": maxUnstored, "max_entries": unlimited,
		"snapshot": found, "entries": entriesOf(o.entries()), "last_hash": hashOf(o.blocks[len(o.blocks)-1].Envelope),
	})
}

func (l *logger) catchUp(o *orderer, fetched block) {
	l.write(o, event{"event": "catch_up", "block": hashOf(fetched.Envelope), "stored": hashOf(fetched.Envelope)})
}

// steps logs one call of the library: its cause, if that has an event, then what changed, and then what it sent.
func (l *logger) steps(o *orderer, cause event, before raft.BasicStatus, ready raft.Ready) {
	var steps, sends []event
	if cause != nil {
		steps = append(steps, cause)
	}
	if change := changeOf(before, o.raw.BasicStatus(), ready); change != "" {
		steps = append(steps, event{"event": change})
	}
	for _, message := range ready.Messages {
		if name := kinds[message.GetType()].event; name != "" {
			sends = append(sends, event{"event": name, "peer": nameOf(message.GetTo()), "sent": messageOf(message)})
		} else if cause["message"] != nil && cause["sent"] == nil {
			cause["sent"] = messageOf(message)
		} else {
			panic(fmt.Sprint("no event can carry ", message))
		}
	}
	for _, entry := range ready.Entries {
		if held, _ := contentsOf(entry); held != nil && o.leads() {
			cause["cut"] = []event{{
				"number": held.Number, "hash": hashOf(held.Envelope), "previous": hashOf(held.Previous),
				"envelopes": []string{fmt.Sprint(held.Envelope)},
			}}
		}
	}
	l.write(o, steps...)
	for _, send := range sends {
		l.write(o, send)
	}
}

// changeOf names the step that a node took of its own accord in one call, if any.
func changeOf(before, after raft.BasicStatus, ready raft.Ready) string {
	newRole, newTerm := after.RaftState != before.RaftState, after.GetTerm() != before.GetTerm()
	switch after.RaftState {
	case raft.StateFollower:
		if newRole && !newTerm && after.Lead == raft.None {
			return "step_down"
		}
	case raft.StatePreCandidate:
		if newRole || len(ready.Messages) > 0 && ready.Messages[0].GetType() == pb.MsgPreVote {
			return "timeout"
		}
	case raft.StateCandidate:
		if newTerm {
			return "campaign"
		}
	case raft.StateLeader:
		if newRole {
			return "lead"
		} else if after.GetCommit() != before.GetCommit() {
			return "advance_commit"
		}
	}
	return ""
}

func receiveEvent(message *pb.Message) event {
	return event{"event": "receive", "message": messageOf(message)}
}

func submitEvent(cut block) event {
	envelope := event{"id": fmt.Sprint(cut.Envelope), "size": 1}
	if cut.Consenters != nil {
		envelope["config"] = configOf(cut.Consenters, cut.Sequence)
	}
	return event{"event": "submit", "envelope": envelope}
}

func stateOf(o *orderer) event {
	status, last := o.raw.BasicStatus(), checked(o.storage.LastIndex())
	var vote *string
	if status.GetVote() != raft.None {
		vote = new(nameOf(status.GetVote()))
	}
	return event{
		"term": status.GetTerm(), "vote": vote, "commit": status.GetCommit(), "role": roles[status.RaftState],
		"snapshot_index": checked(o.storage.FirstIndex()) - 1, "last_index": last, "last_term": checked(o.storage.Term(last)),
		"last_block": len(o.blocks) - 1, "applied": o.applied,
	}
}

func messageOf(m *pb.Message) event {
	told := event{"kind": kinds[m.GetType()].kind, "sender": nameOf(m.GetFrom()), "receiver": nameOf(m.GetTo()), "term": m.GetTerm()}
	switch {
	case m.GetType() == pb.MsgAppResp && m.GetReject():
		// Of a rejection, only its hint is kept. The rest helps a leader to choose what to send.
		told["kind"], told["index"] = "Rejected", m.GetRejectHint()
	case m.GetReject() || m.GetType() == pb.MsgAppResp && m.GetIndex() == 0:
		// A refused vote, and the answer to a stale leader, tell only a term.
		told["kind"] = "Outdated"
	case m.GetType() == pb.MsgSnap:
		told["snapshot"] = snapshotOf(m.GetSnapshot())
	default:
		told["index"], told["log_term"], told["commit"] = m.GetIndex(), m.GetLogTerm(), m.GetCommit()
		told["entries"] = entriesOf(m.GetEntries())
	}
	return told
}

func entriesOf(entries []*pb.Entry) [][2]any {
	pairs := make([][2]any, len(entries))
	for i, entry := range entries {
		pairs[i][0] = entry.GetTerm()
		if held, _ := contentsOf(entry); held != nil {
			pairs[i][1] = hashOf(held.Envelope)
		}
	}
	return pairs
}

func snapshotOf(snapshot *pb.Snapshot) event {
	metadata, last := snapshot.GetMetadata(), lastBlockOf(snapshot)
	return event{
		"index": metadata.GetIndex(), "term": metadata.GetTerm(), "consenters": namesOf(metadata.GetConfState().GetVoters()),
		"height": last.Number, "sequence": last.Sequence,
	}
}

func configOf(consenters []uint64, sequence int) event {
	return event{"consenters": namesOf(consenters), "sequence": sequence, "max_count": 1, "preferred_bytes": 1, "absolute_bytes": 1}
}

func nameOf(id uint64) string { return fmt.Sprint("n", id) }

func namesOf(ids []uint64) (names []string) {
	for _, id := range ids {
		names = append(names, nameOf(id))
	}
	return names
}
