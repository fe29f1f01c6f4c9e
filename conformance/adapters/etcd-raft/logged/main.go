// Command logged runs orderers on an unmodified go.etcd.io/raft through generated faults, and writes their event
// logs for `eovkit check-log`. docs/reference/event-logs.md describes the logs.
package main

import (
	"flag"
	"log"
	"math/rand/v2"
	"os"
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

var (
	folder = flag.String("out", "logs", "the folder for the logs")
	first  = flag.Uint64("seed", 1, "the seed of the first run")
	runs   = flag.Uint64("runs", 1, "how many runs, each on a channel of its own")
	turns  = flag.Int("turns", 2000, "the length of a run")
	wrong  = flag.String("wrong", "", "loses-vote or loses-log in a restart, or installs-first: takes a snapshot before its blocks")
)

const (
	nodes         = 5
	mostInTransit = 40
)

// A cluster is one run: its orderers, and the network between them.
type cluster struct {
	random    *rand.Rand
	founders  []uint64
	orderers  []*orderer
	transit   []*pb.Message
	isolated  uint64 // The orderer whose messages are all lost, if any.
	envelopes int
}

func main() {
	flag.Parse()
	if flag.NArg() > 0 || !slices.Contains([]string{"", "loses-vote", "loses-log", "installs-first"}, *wrong) {
		flag.Usage()
		os.Exit(2)
	}
	files, err := createLogs(*folder)
	if err != nil {
		log.Fatal(err)
	}
	for run := range *runs {
		newCluster(*first+run, files).run()
	}
}

func (c *cluster) run() {
	// The library may panic when it finds that its log was lost. The logs so far still tell of that.
	if *wrong != "" {
		defer func() {
			if problem := recover(); problem != nil {
				log.Print("the run ends early: ", problem)
			}
		}()
	}
	for range *turns {
		c.turn()
	}
}

// newCluster lets the seed choose the settings too. An odd seed has Fabric's.
func newCluster(seed uint64, files []*os.File) *cluster {
	c := &cluster{random: rand.New(rand.NewPCG(seed, 0)), founders: []uint64{1, 2, 3}}
	chosen := settings{preVote: true, checkQuorum: true, bootstrap: true}
	if seed%2 == 0 {
		chosen = settings{c.chance(2), c.chance(2), c.chance(2), c.chance(2)}
		c.founders = []uint64{1, 2, 3, 4, 5}[:1+c.random.IntN(nodes)]
	}
	for i, file := range files {
		id := uint64(i + 1)
		c.orderers = append(c.orderers, newOrderer(id, c, chosen, newLogger(file, seed, id, c.founders)))
	}
	return c
}

func (c *cluster) chance(oneIn int) bool { return c.random.IntN(oneIn) == 0 }

func (c *cluster) send(message *pb.Message) {
	if c.isolated != message.GetFrom() && c.isolated != message.GetTo() {
		c.transit = append(c.transit, proto.CloneOf(message))
	}
}

// turn gives one input to any orderer, or to one that leads if that is what makes things happen.
func (c *cluster) turn() {
	anyone := c.orderers[c.random.IntN(nodes)]
	leader := anyone
	for _, i := range c.random.Perm(nodes) {
		if c.orderers[i].leads() {
			leader = c.orderers[i]
		}
	}
	switch roll := c.random.IntN(1000); {
	case roll < 640 || len(c.transit) > mostInTransit:
		c.deliver()
	case roll < 690:
		leader.tick()
	case roll < 730:
		anyone.tick()
	case roll < 780:
		anyone.applyUpTo(anyone.applied + 1 + c.random.Uint64N(4))
	case roll < 840:
		leader.applyUpTo(leader.applied + 1 + c.random.Uint64N(4))
	case roll < 910:
		c.envelopes++
		leader.submit(c.envelopes, nil)
	case roll < 920:
		c.envelopes++
		leader.submit(c.envelopes, c.change(leader))
	case roll < 940:
		anyone.compact(c.random.Uint64N(3))
	case roll < 950:
		anyone.restart()
	case roll < 955:
		leader.transferLeadership(anyone.config.ID)
	case roll < 961:
		c.isolated = []uint64{leader.config.ID, anyone.config.ID, raft.None, raft.None}[c.random.IntN(4)]
	case roll < 976 || !leader.leads():
		anyone.timeout()
	}
}

// deliver mostly takes the oldest message. It may take any other, lose it, or leave a copy.
func (c *cluster) deliver() {
	if len(c.transit) == 0 {
		return
	}
	place := 0
	if c.chance(4) {
		place = c.random.IntN(len(c.transit))
	}
	message := c.transit[place]
	c.transit = slices.Delete(c.transit, place, place+1)
	if c.chance(12) {
		c.transit = append(c.transit, message)
	}
	lost := c.chance(12)
	if !lost {
		c.orderers[message.GetTo()-1].receive(proto.CloneOf(message))
	}
	c.orderers[message.GetFrom()-1].reportDelivery(message, lost)
}

// change removes a consenter, or adds a node. As the library demands, none comes back.
func (c *cluster) change(o *orderer) *pb.ConfChange {
	id, voters := 1+c.random.Uint64N(nodes), o.members.GetVoters()
	switch {
	case slices.Contains(voters, id) && len(voters) > 2:
		return &pb.ConfChange{Type: pb.ConfChangeRemoveNode.Enum(), NodeId: &id}
	case !slices.Contains(c.founders, id) && !slices.ContainsFunc(o.blocks, func(b block) bool { return slices.Contains(b.Consenters, id) }):
		return &pb.ConfChange{Type: pb.ConfChangeAddNode.Enum(), NodeId: &id}
	}
	return nil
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
