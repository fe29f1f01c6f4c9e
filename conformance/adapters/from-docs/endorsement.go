package main

import "slices"

func idKey(id string) string {
	if bug("id-index-fixed-width") {
		return id[:min(len(id), 64)] // Fabric's own ids are SHA-256 in hex.
	}
	return id
}

func markKey(key name) string {
	if bug("policy-marks-concatenated") {
		return key.Namespace + key.Key
	}
	return key.encode()
}

// definition gives a contract's policy, or nothing if it is not defined.
func (p *peer) definition(contract string) string {
	if contract == lifecycle {
		return "channel"
	}
	if p.definitions[contract] == "" {
		p.definitions[contract] = p.state.get(name{lifecycle, contract}).Value
	}
	return p.definitions[contract]
}

// policyCode applies rules 1 to 5.
func (v *validator) policyCode(t transaction) string {
	switch {
	case t.Flaw == "BAD_CREATOR_SIGNATURE":
		return t.Flaw
	case slices.Contains(t.written(), configKey):
		return valid
	case v.ids[idKey(t.ID)]:
		return "DUPLICATE_TXID"
	case t.Flaw != "":
		return t.Flaw
	}
	code := valid
	for _, contract := range t.contracts() {
		if v.definition(contract) == "" {
			code = "INVALID_CHAINCODE"
		} else if !v.endorsed(t, contract) && code == valid {
			code = "ENDORSEMENT_POLICY_FAILURE"
		}
	}
	if code != valid {
		return code
	}
	if v.seen[t.ID] {
		return "DUPLICATE_TXID"
	}
	v.seen[t.ID] = true
	return valid
}

// endorsed checks one contract. If it passes, the keys that get a policy are closed for the rest of the block.
func (v *validator) endorsed(t transaction, contract string) bool {
	meets := func(policy string) bool {
		if policy == "" {
			policy = v.definition(contract)
		}
		if policy == "channel" {
			policy = v.state.get(configKey).Value
		}
		return slices.Contains(t.Endorsers, policy)
	}
	keys := slices.DeleteFunc(t.written(), func(key name) bool { return key.Namespace != contract })
	fails := func(key name) bool { return v.repolicied[markKey(key)] || !meets(v.state.get(key).Policy) }
	if len(keys) == 0 && !meets("") || slices.ContainsFunc(keys, fails) {
		return false
	}
	for _, write := range t.Policies {
		if write.Namespace == contract {
			v.repolicied[markKey(write.name)] = true
		}
	}
	return true
}
