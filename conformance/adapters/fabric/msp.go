package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"

	mb "github.com/hyperledger/fabric-protos-go/msp"
	"github.com/hyperledger/fabric/msp"
)

// standInMSP believes what a request says of each signer, so no certificates are needed.
// It and its identities embed Fabric's interfaces for the methods that policies never call.
type standInMSP struct{ msp.IdentityDeserializer }

type identity struct {
	msp.Identity      `json:"-"`
	Signer, MSP, Role string
}

func (standInMSP) DeserializeIdentity(serialized []byte) (msp.Identity, error) {
	var id identity
	must(json.Unmarshal(serialized, &id))
	if id.MSP == "" {
		return nil, errors.New("no organisation vouches for it")
	}
	return id, nil
}

func (id identity) GetIdentifier() *msp.IdentityIdentifier {
	return &msp.IdentityIdentifier{Mspid: id.MSP, Id: id.Signer}
}

func (identity) Verify(_, signature []byte) error {
	if string(signature) != "true" {
		return errors.New("bad signature")
	}
	return nil
}

func (id identity) SatisfiesPrincipal(wanted *mb.MSPPrincipal) error {
	for _, role := range []string{id.Role, "member"} {
		if bytes.Equal(wanted.Principal, principal(id.MSP, role).Principal) {
			return nil
		}
	}
	return errors.New("another organisation or role")
}

func principal(organisation, role string) *mb.MSPPrincipal {
	kind := mb.MSPRole_MSPRoleType(mb.MSPRole_MSPRoleType_value[strings.ToUpper(role)])
	return &mb.MSPPrincipal{
		PrincipalClassification: mb.MSPPrincipal_ROLE,
		Principal:               marshal(&mb.MSPRole{MspIdentifier: organisation, Role: kind}),
	}
}
