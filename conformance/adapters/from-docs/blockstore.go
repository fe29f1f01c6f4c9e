package main

import (
	"encoding/binary"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
)

const (
	blocksPerFile = 4
	recordLimit   = 1 << 16
)

type block struct {
	Number       uint64
	Transactions []transaction
	Codes        []string
}

// blockFiles is the write-ahead log: numbered files of records, each a length and a block.
type blockFiles map[string][]byte

func (f blockFiles) append(sequence uint64, next block) {
	file := strconv.FormatUint(sequence/blocksPerFile, 10)
	record, _ := json.Marshal(next)
	f[file] = append(binary.BigEndian.AppendUint32(f[file], uint32(len(record))), record...)
}

// read stops at a torn record, which can only be of a block that was never acknowledged.
func (f blockFiles) read() (blocks []block) {
	files := slices.Sorted(maps.Keys(f))
	if !bug("block-files-in-name-order") {
		slices.SortStableFunc(files, func(left, right string) int { return len(left) - len(right) })
	}
	for _, file := range files {
		for rest := f[file]; len(rest) >= 4; {
			var next block
			end := 4 + int(binary.BigEndian.Uint32(rest))
			if bug("long-record-taken-as-torn") && end > recordLimit {
				return blocks
			}
			if end > len(rest) || json.Unmarshal(rest[4:end], &next) != nil {
				return blocks
			}
			blocks, rest = append(blocks, next), rest[end:]
		}
	}
	return blocks
}
