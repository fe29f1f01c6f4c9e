// Command etcd-raft puts go.etcd.io/raft, the library under Fabric's orderer, behind eovkit's raft profile.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

var plain = flag.Bool("plain", false, "run without pre-vote and leases, as in the Raft paper")

type request struct {
	Op         string
	Nodes      uint64
	Members    uint64
	MaxEntries uint64 `json:"max_entries"`
	Node       uint64
	ID         int
	Value      int
	Add        uint64
	Remove     uint64
}

type object = map[string]any

type cluster struct {
	nodes map[uint64]*node
	sent  []*pb.Message // A message's id is its index here.
}

func main() {
	flag.Parse()
	requests, replies := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	var c cluster
	for {
		var r request
		if err := requests.Decode(&r); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			log.Fatal(err)
		}
		if err := replies.Encode(c.answer(r)); err != nil {
			log.Fatal(err)
		}
	}
}

func (c *cluster) answer(r request) (reply object) {
	// The library panics when one of its own invariants breaks. That fails the case, and not the run.
	defer func() {
		if problem := recover(); problem != nil {
			reply = object{"error": fmt.Sprint(problem)}
		}
	}()
	switch r.Op {
	case "hello":
		return object{"protocol": 1, "name": "go.etcd.io/raft", "profiles": []string{"raft"}}
	case "cluster":
		*c = cluster{nodes: map[uint64]*node{}}
		for id := uint64(1); id <= r.Nodes; id++ {
			c.nodes[id] = newNode(id, r.Members, r.MaxEntries)
		}
		return object{}
	}
	n, found := c.nodes[r.Node]
	if !found {
		return object{"error": fmt.Sprintf("%s: there is no node %d", r.Op, r.Node)}
	}
	switch r.Op {
	case "election_timeout":
		c.expireLeases()
		must(n.raw.Campaign())
	case "heartbeat":
		n.heartbeat()
	case "propose":
		n.propose(r.Value, r.Add, r.Remove)
	case "restart_node":
		n.restart()
	case "compact_log":
		n.compact()
	case "receive_message":
		n.receive(proto.CloneOf(c.sent[r.ID]))
	default:
		return object{"error": "unknown op " + r.Op}
	}
	return c.report(n)
}

// expireLeases stands for the time that has passed on the followers when one node times out.
// Ticking them instead would start elections at random moments.
func (c *cluster) expireLeases() {
	for _, n := range c.nodes {
		must(n.raw.ForgetLeader())
	}
}

func (c *cluster) report(n *node) object {
	var sent, committed []object
	for _, message := range n.drain() {
		sent = append(sent, object{"id": len(c.sent), "to": message.GetTo()})
		c.sent = append(c.sent, proto.CloneOf(message))
	}
	for _, value := range n.values {
		committed = append(committed, object{"values": []int{value}})
	}
	return object{"term": n.raw.BasicStatus().GetTerm(), "leads": n.leads(), "committed": committed, "sent": sent}
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func checked[T any](value T, err error) T {
	must(err)
	return value
}
