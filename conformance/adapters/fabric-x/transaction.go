package main

import (
	"slices"

	"github.com/hyperledger/fabric-x-committer/api/servicepb"
	"github.com/hyperledger/fabric-x-common/api/applicationpb"
	"github.com/hyperledger/fabric-x-common/api/committerpb"
)

// A transaction is only its keys here: the graph looks at neither versions nor values.
type transaction struct {
	ID            string
	Reads, Writes []name
}

type name struct{ Namespace, Key string }

// message lists each key once, as Fabric-X requires: as read, as written, or as both.
func (tx transaction) message(at position) *servicepb.TxWithRef {
	content := &applicationpb.Tx{}
	names := slices.Concat(tx.Reads, tx.Writes)
	for i, n := range names {
		if slices.Contains(names[:i], n) {
			continue
		}
		set, key := namespaceIn(content, n.Namespace), []byte(n.Key)
		switch read, written := slices.Contains(tx.Reads, n), slices.Contains(tx.Writes, n); {
		case read && written:
			set.ReadWrites = append(set.ReadWrites, &applicationpb.ReadWrite{Key: key})
		case read:
			set.ReadsOnly = append(set.ReadsOnly, &applicationpb.Read{Key: key})
		default:
			set.BlindWrites = append(set.BlindWrites, &applicationpb.Write{Key: key})
		}
	}
	return &servicepb.TxWithRef{
		Ref:     &committerpb.TxRef{TxId: tx.ID, BlockNum: at[0], TxNum: uint32(at[1])},
		Content: content,
	}
}

func namespaceIn(content *applicationpb.Tx, id string) *applicationpb.TxNamespace {
	for _, set := range content.Namespaces {
		if set.NsId == id {
			return set
		}
	}
	set := &applicationpb.TxNamespace{NsId: id}
	content.Namespaces = append(content.Namespaces, set)
	return set
}
