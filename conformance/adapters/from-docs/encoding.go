package main

import (
	"encoding/binary"
	"encoding/json"
	"net/url"
	"strings"
)

type version [2]uint64

type name struct {
	Namespace string `json:"namespace"`
	Key       string `json:"key"`
}

// row is a tombstone if its value is empty.
type row struct {
	name
	Value   string  `json:"value"`
	Version version `json:"version"`
	Policy  string  `json:"policy,omitempty"`
}

// encode escapes the namespace, so the first zero byte ends it, and its keys stay in order.
func (n name) encode() string { return url.PathEscape(n.Namespace) + "\x00" + n.Key }

func decodeName(key string) name {
	separator := strings.IndexByte(key, 0)
	if bug("key-split-at-last-separator") {
		separator = strings.LastIndexByte(key, 0)
	}
	namespace, _ := url.PathUnescape(key[:separator])
	return name{namespace, key[separator+1:]}
}

func (r row) encode() string {
	if r.Value == "" {
		return ""
	}
	if bug("block-number-32-bits") {
		r.Version[0] = uint64(uint32(r.Version[0]))
	}
	var document object
	if bug("json-value-rewritten") && json.Unmarshal([]byte(r.Value), &document) == nil {
		text, _ := json.Marshal(document)
		r.Value = string(text)
	}
	var out []byte
	for _, number := range []uint64{r.Version[0], r.Version[1], uint64(len(r.Policy))} {
		out = binary.AppendUvarint(out, number)
	}
	return string(out) + r.Policy + r.Value
}

func decodeRow(key name, record string) row {
	if record == "" {
		return row{name: key}
	}
	var numbers [3]uint64
	reader := strings.NewReader(record)
	for index := range numbers {
		numbers[index], _ = binary.ReadUvarint(reader)
	}
	rest := record[len(record)-reader.Len():]
	return row{key, rest[numbers[2]:], version{numbers[0], numbers[1]}, rest[:numbers[2]]}
}
