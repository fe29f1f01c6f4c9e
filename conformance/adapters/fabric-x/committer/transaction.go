package main

import (
	"bytes"
	"fmt"

	"github.com/hyperledger/fabric-x-committer/api/servicepb"
	"github.com/hyperledger/fabric-x-common/api/applicationpb"
	"github.com/hyperledger/fabric-x-common/api/committerpb"
)

type transaction struct {
	ID    string
	Reads []struct {
		name
		Version *position
	}
	Ranges []any
	Writes []struct {
		name
		Value string // Empty for a delete. Fabric-X cannot tell an empty value from none either.
	}
}

// paddingPrefix is not UTF-8, so no key of a case starts with it.
var paddingPrefix = []byte{0xff}

// message lists each key as read, as written, or as both.
func (l *ledger) message(tx transaction, ref *committerpb.TxRef) *servicepb.TxWithRef {
	content, sets := &applicationpb.Tx{}, map[string]*applicationpb.TxNamespace{}
	setOf := func(namespace string) *applicationpb.TxNamespace {
		if sets[namespace] == nil {
			sets[namespace] = &applicationpb.TxNamespace{NsId: l.namespaceFor(namespace)}
			content.Namespaces = append(content.Namespaces, sets[namespace])
		}
		return sets[namespace]
	}
	blind := map[name][]byte{}
	for _, write := range tx.Writes {
		blind[write.name] = []byte(write.Value)
	}
	for _, read := range tx.Reads {
		set, key, version := setOf(read.Namespace), []byte(read.Key), l.historyOf(read.name).versionRead(read.Version)
		if value, written := blind[read.name]; written {
			set.ReadWrites = append(set.ReadWrites, &applicationpb.ReadWrite{Key: key, Version: version, Value: value})
			delete(blind, read.name)
		} else {
			set.ReadsOnly = append(set.ReadsOnly, &applicationpb.Read{Key: key, Version: version})
		}
	}
	for _, write := range tx.Writes {
		if value, isBlind := blind[write.name]; isBlind {
			set := setOf(write.Namespace)
			set.BlindWrites = append(set.BlindWrites, &applicationpb.Write{Key: []byte(write.Key), Value: value})
		}
	}
	// The sidecar passes on only a transaction that has a namespace, and that writes in each. A key of the
	// transaction's own makes it wait for no other.
	if len(sets) == 0 {
		setOf("")
	}
	for _, set := range content.Namespaces {
		if len(set.ReadWrites)+len(set.BlindWrites) == 0 {
			set.BlindWrites = []*applicationpb.Write{{Key: fmt.Append(bytes.Clone(paddingPrefix), positionOf(ref))}}
		}
	}
	return &servicepb.TxWithRef{Ref: ref, Content: content}
}
