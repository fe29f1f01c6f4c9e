// Command fabric-x puts the dependency graph of the Fabric-X committer behind eovkit's scheduling profile.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"io"
	"log"
	"os"
	"runtime"

	"github.com/hyperledger/fabric-lib-go/common/flogging"
)

type object = map[string]any

// A position is a block's number and an index in it.
type position [2]uint64

type request struct {
	Op           string
	Block        uint64
	Transactions []transaction
	Position     position
	Valid        bool
}

func main() {
	allProcessors := flag.Bool("all-processors", false, "run the graph in parallel, at several times the cost")
	if flag.Parse(); !*allProcessors {
		runtime.GOMAXPROCS(1) // See settle.
	}
	flogging.ActivateSpec("error")
	var g graph

	requests, replies := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var r request
		if err := requests.Decode(&r); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			log.Fatal(err)
		}
		if err := replies.Encode(answer(r, &g)); err != nil {
			log.Fatal(err)
		}
	}
}

func answer(r request, g *graph) object {
	switch {
	case r.Op == "hello":
		return object{"protocol": 1, "name": "Fabric-X committer v1.0.4", "profiles": []string{"scheduling"}}
	case r.Op == "schedule":
		g.restart()
	case g.stop == nil:
		return object{"error": r.Op + " came before schedule"}
	case r.Op == "add":
		g.add(r.Block, r.Transactions)
	case r.Op == "finish":
		if err := g.finish(r.Position, r.Valid); err != nil {
			return object{"error": err.Error()}
		}
	case r.Op == "wait":
		g.wait()
	default:
		return object{"error": "unknown op " + r.Op}
	}
	return object{"released": g.released()}
}
