package main

import (
	"encoding/json"
	"strconv"

	"github.com/hyperledger/fabric-protos-go/common"
	"github.com/hyperledger/fabric/common/cauthdsl"
	"github.com/hyperledger/fabric/common/policies"
	"github.com/hyperledger/fabric/common/policydsl"
	"github.com/hyperledger/fabric/protoutil"
)

const policyName = "Endorsement"

type evaluation struct {
	Policy     policy
	Signatures []struct {
		identity
		Verifies bool
	}
}

type policy struct {
	Type string

	MSP, Role string // signed_by

	Needed int32 // out_of
	Rules  []policy

	Rule     string // implicit
	Policies []policy
}

func isMet(e evaluation) bool {
	providers := map[int32]policies.Provider{int32(common.Policy_SIGNATURE): cauthdsl.NewPolicyProvider(standInMSP{})}
	manager := checked(policies.NewManagerImpl("Application", providers, e.Policy.group()))
	compiled, _ := manager.GetPolicy(policyName)

	var signed []*protoutil.SignedData
	for _, s := range e.Signatures {
		signature := []byte(strconv.FormatBool(s.Verifies))
		signed = append(signed, &protoutil.SignedData{Identity: checked(json.Marshal(s.identity)), Signature: signature})
	}
	// This drops strangers, repeats and bad signatures, through policies.SignatureSetToValidIdentities.
	return compiled.EvaluateSignedData(signed) == nil
}

// group is a piece of channel configuration that holds the policy. An implicit one has a subgroup per organisation.
func (p policy) group() *common.ConfigGroup {
	group := protoutil.NewConfigGroup()
	var defined *policies.StandardConfigPolicy
	if p.Type == "implicit" {
		for i, part := range p.Policies {
			group.Groups[strconv.Itoa(i)] = part.group()
		}
		defined = quorums[p.Rule](policyName)
	} else {
		envelope := &common.SignaturePolicyEnvelope{}
		envelope.Rule = p.ruleIn(envelope)
		defined = policies.SignaturePolicy(policyName, envelope)
	}
	group.Policies[policyName] = &common.ConfigPolicy{Policy: defined.Value()}
	return group
}

var quorums = map[string]func(string) *policies.StandardConfigPolicy{
	"ANY":      policies.ImplicitMetaAnyPolicy,
	"ALL":      policies.ImplicitMetaAllPolicy,
	"MAJORITY": policies.ImplicitMetaMajorityPolicy,
}

// ruleIn adds the principals of its leaves to the envelope, since a leaf names its principal by index.
func (p policy) ruleIn(envelope *common.SignaturePolicyEnvelope) *common.SignaturePolicy {
	if p.Type == "signed_by" {
		envelope.Identities = append(envelope.Identities, principal(p.MSP, p.Role))
		return policydsl.SignedBy(int32(len(envelope.Identities) - 1))
	}
	var rules []*common.SignaturePolicy
	for _, rule := range p.Rules {
		rules = append(rules, rule.ruleIn(envelope))
	}
	return policydsl.NOutOf(p.Needed, rules)
}
