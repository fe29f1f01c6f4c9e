package main

import (
	"slices"

	"github.com/hyperledger/fabric-x-common/api/committerpb"
)

// A position is a block's number and an index in it.
type position [2]uint64

// unseen stands for a version that no endorser can have read. No key is written that often.
const unseen uint64 = 1 << 62

// A history translates the versions of one key. Fabric's version is the position of the last write, and Fabric-X's
// counts the writes. Which writes count is taken from Fabric-X's own verdicts, so nothing is validated here.
type history struct {
	first  uint64 // Fabric-X's version of the first write that counts.
	writes []change
}

// A change is a write in a block that has been sent, or a row of the first state, which needs no verdict.
type change struct {
	at      position
	deletes bool
	verdict *verdict
}

// committed waits for the verdict, as an endorser must before it can read the write.
func (c change) committed() bool {
	return c.verdict == nil || c.verdict.await() == committerpb.Status_COMMITTED
}

// versionRead gives what a Fabric-X endorser records where one of Fabric recorded this. It waits for no later
// write, so a stale read is in flight together with the write that outdates it.
func (h *history) versionRead(read *position) *uint64 {
	for index, write := range slices.Backward(h.writes) {
		// A delete leaves a row without a value. A read that found nothing is taken to have seen the last.
		seen := read == nil && write.deletes || read != nil && !write.deletes && write.at == *read
		if seen && write.committed() {
			return new(h.first + uint64(len(committedOf(h.writes[:index]))))
		}
	}
	if read == nil {
		return nil
	}
	return new(unseen)
}

// writeOf gives the write that should have stored this version.
func (h *history) writeOf(version uint64) (at position, ok bool) {
	if writes := committedOf(h.writes); version >= h.first && version-h.first < uint64(len(writes)) {
		return writes[version-h.first].at, true
	}
	return at, false
}

func committedOf(writes []change) []change {
	return slices.DeleteFunc(slices.Clone(writes), func(write change) bool { return !write.committed() })
}
