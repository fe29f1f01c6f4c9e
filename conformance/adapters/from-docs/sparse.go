package main

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"math/bits"
	"slices"
	"strings"
	"unicode/utf8"
)

type label struct {
	ID        string
	Contracts []string
}

type filter struct {
	Names    []string
	Inverted bool
}

type header struct {
	Number       uint64
	PreviousHash string `json:"previous_hash"`
	DataHash     string `json:"data_hash"`
}

type sparseBlock struct {
	Header header
	Signed *header
	Filter filter
	Labels []label
	Proof  []string
	Bodies []struct {
		Slot int
		Body string
	}
}

func nameSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func (l label) encode() string {
	text := func(out []byte, value string) []byte {
		length := len(value)
		if bug("label-length-in-characters") {
			length = utf8.RuneCountInString(value)
		}
		return append(binary.BigEndian.AppendUint32(out, uint32(length)), value...)
	}
	names := nameSet(l.Contracts)
	out := binary.BigEndian.AppendUint32(text(nil, l.ID), uint32(len(names)))
	for _, name := range names {
		out = text(out, name)
	}
	return string(out)
}

func (f filter) covers(name string) bool {
	return name == lifecycle || slices.Contains(f.Names, name) != f.Inverted
}

func (f filter) slots(labels []label) (slots []int) {
	for slot, next := range labels {
		if slices.ContainsFunc(next.Contracts, f.covers) {
			slots = append(slots, slot)
		}
	}
	return slots
}

// equal ignores _lifecycle, since listing it changes no filter.
func (f filter) equal(other filter) bool {
	own, theirs := nameSet(append(f.Names, lifecycle)), nameSet(append(other.Names, lifecycle))
	return f.Inverted == other.Inverted && slices.Equal(own, theirs)
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return string(sum[:])
}

func leafHash(text string) string {
	if bug("leaf-buffer-truncates") {
		var buffer [4096]byte
		return digest(string(buffer[:1+copy(buffer[1:], text)]))
	}
	return digest("\x00" + text)
}

func nodeHash(left, right string) string { return digest("\x01" + left + right) }

// split gives the size of the left subtree: the largest power of two below size.
func split(size int) int {
	if bug("tree-split-smear") {
		mask := size - 1
		mask |= mask >> 1
		mask |= mask >> 2
		mask |= mask >> 4
		return (mask + 1) / 2
	}
	return 1 << (bits.Len(uint(size-1)) - 1)
}

func treeHash(leaves []string) string {
	switch len(leaves) {
	case 0:
		return digest("")
	case 1:
		return leafHash(leaves[0])
	}
	middle := split(len(leaves))
	return nodeHash(treeHash(leaves[:middle]), treeHash(leaves[middle:]))
}

// dataHash asks hidden for each largest subtree that has none of the slots, from left to right.
func dataHash(labels []label, bodies []string, slots []int, hidden func(low, high int) string) string {
	var walk func(low, high int) string
	walk = func(low, high int) string {
		if first, _ := slices.BinarySearch(slots, low); first == len(slots) || slots[first] >= high {
			return hidden(low, high)
		}
		if high-low == 1 {
			return leafHash(bodies[low])
		}
		middle := low + split(high-low)
		return nodeHash(walk(low, middle), walk(middle, high))
	}
	var encoded []string
	for _, next := range labels {
		encoded = append(encoded, next.encode())
	}
	root := digest("")
	if len(labels) > 0 {
		root = walk(0, len(labels))
	}
	return hex.EncodeToString([]byte(nodeHash(treeHash(encoded), root)))
}

func filterBlock(labels []label, bodies []string, wanted filter) object {
	slots, proof := wanted.slots(labels), []string{}
	hash := dataHash(labels, bodies, slots, func(low, high int) string {
		subtree := treeHash(bodies[low:high])
		proof = append(proof, hex.EncodeToString([]byte(subtree)))
		return subtree
	})
	return object{"data_hash": hash, "slots": slots, "proof": proof}
}

func trueLabel(body string) label {
	id, rest, _ := strings.Cut(body, " ")
	names, _, _ := strings.Cut(rest, " ")
	if last := strings.LastIndex(rest, " "); last >= 0 && bug("body-split-at-last-space") {
		names = rest[:last]
	}
	return label{id, strings.Split(names, ",")}
}

func (b sparseBlock) acceptable(height uint64, lastHash string, wanted filter) bool {
	slots, bodies := wanted.slots(b.Labels), make([]string, len(b.Labels))
	chained := b.Header.Number == height && b.Header.PreviousHash == lastHash
	if !chained || b.Signed == nil || *b.Signed != b.Header || !wanted.equal(b.Filter) || len(slots) != len(b.Bodies) {
		return false
	}
	for index, shown := range b.Bodies {
		if shown.Slot != slots[index] || trueLabel(shown.Body).encode() != b.Labels[shown.Slot].encode() {
			return false
		}
		bodies[shown.Slot] = shown.Body
	}
	taken := 0
	hash := dataHash(b.Labels, bodies, slots, func(int, int) string {
		if taken++; taken > len(b.Proof) {
			return ""
		}
		subtree, _ := hex.DecodeString(b.Proof[taken-1])
		return string(subtree)
	})
	return taken == len(b.Proof) && hash == b.Header.DataHash
}
