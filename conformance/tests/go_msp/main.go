// Loads an MSP folder as Fabric's `peer` command does, and prints its user's roles and a signature of "message".
// It runs in the module of conformance/adapters/fabric, which has Fabric's msp package.
package main

import (
	"encoding/json"
	"log"
	"os"

	"github.com/golang/protobuf/proto"
	mb "github.com/hyperledger/fabric-protos-go/msp"
	"github.com/hyperledger/fabric/bccsp/factory"
	"github.com/hyperledger/fabric/msp"
)

func must[Value any](value Value, err error) Value {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	folder, id := os.Args[1], os.Args[2]
	config := must(msp.GetLocalMspConfig(folder, nil, id))
	options := &msp.BCCSPNewOpts{NewBaseOpts: msp.NewBaseOpts{Version: msp.MSPv1_4_3}}
	local := must(msp.New(options, factory.GetDefault()))
	must(local, local.Setup(config))
	user := must(local.GetDefaultSigningIdentity())
	roles := []string{}
	for role := range mb.MSPRole_ORDERER + 1 {
		principal := must(proto.Marshal(&mb.MSPRole{MspIdentifier: id, Role: role}))
		if local.SatisfiesPrincipal(user.GetPublicVersion(), &mb.MSPPrincipal{Principal: principal}) == nil {
			roles = append(roles, role.String())
		}
	}
	signature := must(user.Sign([]byte("message")))
	must(os.Stdout.Write(must(json.Marshal(map[string]any{"roles": roles, "signature": signature}))))
}
