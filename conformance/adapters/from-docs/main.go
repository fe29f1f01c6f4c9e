// Command from-docs is an eovkit adapter, written from the public docs alone, in which bugs can be planted.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
)

const allProfiles = "mvcc,ranges,policies,endorsement,scheduling,full-scheduling,cutting,sparse-blocks,raft,recovery,full-recovery"

type object = map[string]any

// request has the fields of every op.
type request struct {
	Op                 string
	State              []row
	FirstBlock         uint64 `json:"first_block"`
	Blocks             [][]transaction
	Endorsement, Crash bool

	Policy     policy
	Signatures []signature

	Block        uint64
	Transactions []transaction
	Position     version

	MaxCount       int `json:"max_count"`
	PreferredBytes int `json:"preferred_bytes"`
	Events         []event

	Nodes, Members, Node, Value, Add, Remove, ID int
	MaxEntries                                   int `json:"max_entries"`

	Labels   []label
	Bodies   []string
	Filter   filter
	Height   uint64
	LastHash string `json:"last_hash"`
	Message  sparseBlock
}

type adapter struct {
	profiles  []string
	peer      *peer
	scheduler *scheduler
	cluster   *cluster
}

func (a *adapter) answer(r request) (reply object) {
	// A planted bug may break an invariant that other code relies on.
	defer func() {
		if failure := recover(); failure != nil {
			reply = object{"error": fmt.Sprint(failure)}
		}
	}()
	switch r.Op {
	case "hello":
		return object{"protocol": 1, "name": "from-docs", "profiles": a.profiles}
	case "validate", "judge":
		p := createPeer(r.State, r.FirstBlock, r.Op == "judge")
		codes := p.deliver(r.FirstBlock, r.Blocks)
		return object{"codes": codes, "state": p.state.rows()}
	case "evaluate":
		return object{"met": r.Policy.metBy(acceptedSigners(r.Signatures))}
	case "cut":
		return object{"batches": cutBatches(r.Events, r.MaxCount, r.PreferredBytes)}
	case "filter_block":
		return filterBlock(r.Labels, r.Bodies, r.Filter)
	case "inspect_block":
		return object{"accepted": r.Message.acceptable(r.Height, r.LastHash, r.Filter)}
	case "schedule":
		a.scheduler = newScheduler()
		return a.scheduler.report()
	case "add":
		a.scheduler.add(r.Block, r.Transactions)
		return a.scheduler.report()
	case "finish":
		a.scheduler.finish(r.Position)
		return a.scheduler.report()
	case "wait":
		return a.scheduler.report()
	case "cluster":
		a.cluster = newCluster(r.Nodes, r.Members, r.MaxEntries)
		return object{}
	case "election_timeout", "heartbeat", "propose", "receive_message", "restart_node", "compact_log":
		return a.cluster.handle(r)
	}
	return a.answerLedger(r)
}

func (a *adapter) answerLedger(r request) object {
	reply := object{}
	switch r.Op {
	case "open_ledger":
		a.peer = createPeer(r.State, r.FirstBlock, r.Endorsement)
	case "commit_blocks":
		reply["codes"] = a.peer.deliver(r.FirstBlock, r.Blocks)
	case "checkpoint_ledger":
		a.peer.checkpoint()
	case "restart_ledger":
		if !r.Crash {
			a.peer.checkpoint()
		}
		a.peer = openPeer(a.peer.disk)
	case "read_ledger":
		reply["codes"], reply["state"] = a.peer.codes(), a.peer.state.rows()
	default:
		return object{"error": "unknown op " + r.Op}
	}
	reply["height"] = a.peer.height
	return reply
}

func main() {
	list := flag.Bool("list", false, "list the bugs, and exit")
	profiles := flag.String("profiles", allProfiles, "the profiles to claim, joined by commas")
	flag.Func("bug", "the bugs to plant, joined by commas", plant)
	flag.Parse()
	if *list {
		for _, next := range catalogue {
			fmt.Printf("%s\t%s\t%s\n", next.name, next.profiles, next.effect)
		}
		return
	}
	a := adapter{profiles: strings.Split(*profiles, ",")}
	input, output := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var next request
		err := input.Decode(&next)
		if err == nil {
			err = output.Encode(a.answer(next))
		}
		if err == io.EOF {
			return
		} else if err != nil {
			log.Fatal(err)
		}
	}
}
