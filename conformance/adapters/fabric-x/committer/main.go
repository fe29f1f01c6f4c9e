// Command committer puts Fabric-X's coordinator and validator-committers, on PostgreSQL, behind eovkit's adapter
// protocol. It stands in for the endorsers, the sidecar and the signature verifier. Every code, value and version
// that it reports comes from Fabric-X.
//
//	committer postgres://USER:PASSWORD@HOST:PORT/DATABASE
//
// It works in a new database on that server, and drops it in the end.
package main

import (
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"
	"slices"

	"github.com/hyperledger/fabric-lib-go/common/flogging"
)

type object = map[string]any

type request struct {
	Op         string
	State      []row
	FirstBlock uint64 `json:"first_block"`
	Blocks     [][]transaction
	Crash      bool
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: committer postgres://USER:PASSWORD@HOST:PORT/DATABASE")
	}
	flogging.ActivateSpec("fatal") // The services log errors whenever they are stopped.
	l := &ledger{database: createDatabase(os.Args[1])}
	defer l.database.drop()
	l.services = startServices(l.database.config)
	defer func() { l.services.stop() }()
	l.configure()

	requests, replies := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var r request
		err := requests.Decode(&r)
		if errors.Is(err, io.EOF) {
			return
		}
		must(err)
		must(replies.Encode(answer(r, l)))
	}
}

func answer(r request, l *ledger) object {
	if slices.ContainsFunc(slices.Concat(r.Blocks...), func(tx transaction) bool { return len(tx.Ranges) > 0 }) {
		return object{"error": "Fabric-X has no range queries"}
	}
	reply := object{}
	switch r.Op {
	case "hello":
		profiles := []string{"mvcc", "recovery"}
		return object{"protocol": 1, "name": "Fabric-X committer v1.0.4 on PostgreSQL", "profiles": profiles}
	case "validate":
		l.open(r.State, r.FirstBlock)
		return object{"codes": l.commit(r.FirstBlock, r.Blocks), "state": l.state()}
	case "open_ledger":
		l.open(r.State, r.FirstBlock)
		l.checkpoint()
	case "commit_blocks":
		reply["codes"] = l.commit(r.FirstBlock, r.Blocks)
	case "checkpoint_ledger":
		l.checkpoint()
	case "restart_ledger":
		if err := l.restart(r.Crash); err != nil {
			return object{"error": err.Error()}
		}
	case "read_ledger":
		reply["codes"], reply["state"] = l.storedCodes(), l.state()
	default:
		return object{"error": "unknown op " + r.Op}
	}
	reply["height"] = l.height()
	return reply
}

// must ends the program, since transactions may be in flight. The suite never excuses a crash.
func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func checked[T any](value T, err error) T {
	must(err)
	return value
}
