package main

import (
	"slices"
	"strings"
)

type policy struct {
	Type, MSP, Role, Rule string
	Needed                int
	Rules, Policies       []policy
}

type signature struct {
	Signer, MSP, Role string
	Verifies          bool
}

// matcher hands out signers greedily, and marks those taken in a bit set.
type matcher struct {
	signers []signature
	used    []uint64
}

func acceptedSigners(signatures []signature) (signers []signature) {
	accepted := map[string]bool{}
	for _, next := range signatures {
		if next.Verifies && next.MSP != "" && !accepted[next.Signer] {
			accepted[next.Signer] = true
			signers = append(signers, next)
		}
	}
	return signers
}

func (p policy) metBy(signers []signature) bool {
	if p.Type != "implicit" {
		return (&matcher{signers, make([]uint64, len(signers)/64+1)}).match(p)
	}
	met, total := 0, len(p.Policies)
	for _, part := range p.Policies {
		if part.metBy(signers) {
			met++
		}
	}
	switch {
	case total == 0:
		return true
	case p.Rule == "ANY":
		return met > 0
	case p.Rule == "ALL":
		return met == total
	case bug("majority-in-percent"):
		return met*100/total > 50
	}
	return met > total/2
}

func (m *matcher) match(p policy) bool {
	if p.Type == "signed_by" {
		return m.take(p)
	}
	met := 0
	for _, rule := range p.Rules {
		before := slices.Clone(m.used)
		if bug("rollback-first-word") {
			before = before[:1]
		}
		if m.match(rule) {
			met++
		} else {
			copy(m.used, before)
		}
	}
	if bug("threshold-clamped") && len(p.Rules) > 0 {
		return met >= min(p.Needed, len(p.Rules))
	}
	return met >= p.Needed
}

func (m *matcher) take(leaf policy) bool {
	for index, signer := range m.signers {
		word, bit := &m.used[index/64], uint64(1)<<(index%64)
		belongs := signer.MSP == leaf.MSP
		if bug("organisation-prefix") {
			belongs = strings.HasPrefix(signer.MSP, leaf.MSP)
		}
		if *word&bit == 0 && belongs && (leaf.Role == "member" || leaf.Role == signer.Role) {
			*word |= bit
			return true
		}
	}
	return false
}
