// A chaincode on Fabric's Go shim. It follows a script: a JSON list of steps, each a list of strings.
// Its result has a line for each step. A step that fails gives the line "error", and the script goes on.
// node/chaincode.js is its twin.
package main

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/hyperledger/fabric-chaincode-go/v2/pkg/cid"
	"github.com/hyperledger/fabric-chaincode-go/v2/shim"
	"github.com/hyperledger/fabric-protos-go-apiv2/peer"
)

type scripted struct{}

func (scripted) Init(shim.ChaincodeStubInterface) *peer.Response { return shim.Success(nil) }

func (scripted) Invoke(stub shim.ChaincodeStubInterface) *peer.Response {
	var steps [][]string
	script, _ := stub.GetFunctionAndParameters()
	if err := json.Unmarshal([]byte(script), &steps); err != nil {
		return shim.Error("there is no script")
	}
	response, lines := shim.Success(nil), []string{}
	for _, step := range steps {
		line, err := perform(stub, response, step[0], step[1:])
		if err != nil {
			line = "error"
		}
		lines = append(lines, line)
	}
	response.Payload = []byte(strings.Join(lines, "\n"))
	return response
}

func perform(stub shim.ChaincodeStubInterface, response *peer.Response, name string, with []string) (string, error) {
	switch name {
	case "get":
		return text(stub.GetState(with[0]))
	case "put":
		return "", stub.PutState(with[0], []byte(with[1]))
	case "delete":
		return "", stub.DelState(with[0])
	case "fill":
		stub.StartWriteBatch()
		for index := range number(with[1]) {
			if err := stub.PutState(fmt.Sprintf("%s%03d", with[0], index), []byte("v")); err != nil {
				return "", err
			}
		}
		return "", stub.FinishWriteBatch()
	case "putComposite":
		key, _ := stub.CreateCompositeKey(with[0], with[1:])
		return "", stub.PutState(key, []byte("c"))
	case "range":
		results, err := stub.GetStateByRange(with[0], with[1])
		return pairs(results, number(with[2]), err)
	case "partial":
		results, err := stub.GetStateByPartialCompositeKey(with[0], with[1:])
		return pairs(results, -1, err)
	case "page":
		return page(stub.GetStateByRangeWithPagination(with[2], with[3], int32(number(with[0])), with[1]))
	case "partialPage":
		size := int32(number(with[0]))
		return page(stub.GetStateByPartialCompositeKeyWithPagination(with[2], with[3:], size, with[1]))
	case "query":
		results, err := stub.GetQueryResult(with[0])
		return pairs(results, -1, err)
	case "getPolicy":
		policy, err := stub.GetStateValidationParameter(with[0])
		return hex.EncodeToString(policy), err
	case "setPolicy":
		policy, _ := hex.DecodeString(with[1])
		return "", stub.SetStateValidationParameter(with[0], policy)
	case "history":
		return history(stub, with[0])
	case "event":
		return "", stub.SetEvent(with[0], []byte(with[1]))
	case "transient":
		transient, err := stub.GetTransient()
		return text(transient[with[0]], err)
	case "whoami":
		mspID, err := cid.GetMSPID(stub)
		return mspID + " " + stub.GetChannelID(), err
	case "call":
		answer := stub.InvokeChaincode(with[0], arguments(with[1:]), "")
		if answer.Status >= shim.ERRORTHRESHOLD && answer.Message == "" {
			return "error", nil
		}
		return fmt.Sprintf("%d %s %s", answer.Status, answer.Message, answer.Payload), nil
	case "private":
		return text(stub.GetPrivateData(with[0], with[1]))
	case "respond":
		response.Status, response.Message = int32(number(with[0])), with[1]
	case "crash":
		os.Exit(1)
	case "hang":
		time.Sleep(time.Hour)
	case "flood":
		for stub.PutState("flood", make([]byte, 8<<20)) == nil {
		}
	}
	return "", nil
}

// pairs lists so many results, or all if count is negative.
func pairs(results shim.StateQueryIteratorInterface, count int, err error) (string, error) {
	if err != nil {
		return "", err
	}
	defer results.Close()
	var found []string
	for len(found) != count && results.HasNext() {
		pair, err := results.Next()
		if err != nil {
			return "", err
		}
		found = append(found, pair.Key+"="+string(pair.Value))
	}
	return strings.Join(found, " "), nil
}

func page(results shim.StateQueryIteratorInterface, about *peer.QueryResponseMetadata, err error) (string, error) {
	found, err := pairs(results, -1, err)
	return fmt.Sprintf("%s (%d, then %s)", found, about.GetFetchedRecordsCount(), about.GetBookmark()), err
}

func history(stub shim.ChaincodeStubInterface, key string) (string, error) {
	writes, err := stub.GetHistoryForKey(key)
	if err != nil {
		return "", err
	}
	defer writes.Close()
	var found []string
	for writes.HasNext() {
		write, err := writes.Next()
		if err != nil {
			return "", err
		}
		found = append(found, fmt.Sprintf("%s:%t", write.Value, write.IsDelete))
	}
	return strings.Join(found, " "), nil
}

func text(value []byte, err error) (string, error) { return string(value), err }

func number(digits string) int {
	value, _ := strconv.Atoi(digits)
	return value
}

func arguments(texts []string) (all [][]byte) {
	for _, one := range texts {
		all = append(all, []byte(one))
	}
	return all
}

func main() {
	server := shim.ChaincodeServer{
		CCID:     os.Getenv("CHAINCODE_ID"),
		Address:  os.Getenv("CHAINCODE_SERVER_ADDRESS"),
		CC:       scripted{},
		TLSProps: shim.TLSProperties{Disabled: true},
	}
	log.Fatal(server.Start())
}
