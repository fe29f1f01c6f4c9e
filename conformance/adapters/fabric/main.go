// Command fabric puts the validator, block cutter and policy evaluator of Hyperledger Fabric v2.1.1 behind
// eovkit's adapter protocol. It only translates: the verdicts come from Fabric's code.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/hyperledger/fabric/common/flogging"
)

type object = map[string]any

// A request has the fields of every op, and each op fills its own.
type request struct {
	Op string
	chain
	traffic
	evaluation
}

func main() {
	flogging.ActivateSpec("error") // Fabric warns of each invalid transaction.
	states := openStore()
	defer states.remove()

	requests, replies := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var r request
		err := requests.Decode(&r)
		if errors.Is(err, io.EOF) {
			return
		}
		must(err)
		must(replies.Encode(answer(r, states)))
	}
}

func answer(r request, states *store) (reply object) {
	// A failure, ours or Fabric's, fails the case and not the run.
	defer func() {
		if problem := recover(); problem != nil {
			reply = object{"error": fmt.Sprint(problem)}
		}
	}()
	switch r.Op {
	case "hello":
		profiles := []string{"mvcc", "ranges", "cutting", "policies"}
		return object{"protocol": 1, "name": "Hyperledger Fabric v2.1.1", "profiles": profiles}
	case "validate":
		return validate(r.chain, states.newChannel())
	case "cut":
		return object{"batches": cut(r.traffic)}
	case "evaluate":
		return object{"met": isMet(r.evaluation)}
	}
	return object{"error": "unknown op " + r.Op}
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
