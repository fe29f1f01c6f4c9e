package main

import (
	"maps"
	"slices"

	"github.com/hyperledger/fabric-protos-go/common"
	"github.com/hyperledger/fabric-protos-go/ledger/rwset/kvrwset"
	"github.com/hyperledger/fabric-protos-go/peer"
	"github.com/hyperledger/fabric/core/ledger/kvledger/txmgmt/rwsetutil"
	"github.com/hyperledger/fabric/protoutil"
)

// An endorser records a range with more results than this as a Merkle summary.
const merkleDegree = 50

var marshal = protoutil.MarshalOrPanic

type transaction struct {
	ID     string
	Reads  []read
	Ranges []scan
	Writes []write
}

type read struct {
	Namespace, Key string
	Version        *position
}

type scan struct {
	Namespace, Start, End string
	Exhausted             bool
	Results               []read
}

type write struct {
	Namespace, Key string
	Value          *string
}

// envelope has only what the ledger opens: no creator, no endorsements, no signature.
func (tx transaction) envelope() []byte {
	action := &peer.ChaincodeAction{
		// Without a name, an action that touches no key would encode to nothing, and count as missing.
		ChaincodeId: &peer.ChaincodeID{Name: "contract"},
		Results:     checked(tx.readWriteSet().ToProtoBytes()),
	}
	response := &peer.ProposalResponsePayload{Extension: marshal(action)}
	endorsed := &peer.ChaincodeActionPayload{
		Action: &peer.ChaincodeEndorsedAction{ProposalResponsePayload: marshal(response)},
	}
	header := &common.ChannelHeader{Type: int32(common.HeaderType_ENDORSER_TRANSACTION), TxId: tx.ID}
	payload := &common.Payload{
		Header: &common.Header{ChannelHeader: marshal(header)},
		Data:   marshal(&peer.Transaction{Actions: []*peer.TransactionAction{{Payload: marshal(endorsed)}}}),
	}
	return marshal(&common.Envelope{Payload: marshal(payload)})
}

// readWriteSet puts namespaces in order of name, as an endorser does. It avoids Fabric's RWSetBuilder,
// which would drop a second read of one key or range.
func (tx transaction) readWriteSet() *rwsetutil.TxRwSet {
	sets := map[string]*kvrwset.KVRWSet{}
	in := func(namespace string) *kvrwset.KVRWSet {
		if sets[namespace] == nil {
			sets[namespace] = &kvrwset.KVRWSet{}
		}
		return sets[namespace]
	}
	for _, r := range tx.Reads {
		set := in(r.Namespace)
		set.Reads = append(set.Reads, r.message())
	}
	for _, s := range tx.Ranges {
		set := in(s.Namespace)
		set.RangeQueriesInfo = append(set.RangeQueriesInfo, s.message())
	}
	for _, w := range tx.Writes {
		set := in(w.Namespace)
		set.Writes = append(set.Writes, w.message())
	}
	whole := &rwsetutil.TxRwSet{}
	for _, namespace := range slices.Sorted(maps.Keys(sets)) {
		whole.NsRwSets = append(whole.NsRwSets, &rwsetutil.NsRwSet{NameSpace: namespace, KvRwSet: sets[namespace]})
	}
	return whole
}

func (r read) message() *kvrwset.KVRead {
	if r.Version == nil {
		return &kvrwset.KVRead{Key: r.Key}
	}
	return &kvrwset.KVRead{Key: r.Key, Version: &kvrwset.Version{BlockNum: r.Version[0], TxNum: r.Version[1]}}
}

func (s scan) message() *kvrwset.RangeQueryInfo {
	recorder := checked(rwsetutil.NewRangeQueryResultsHelper(true, merkleDegree, hasher))
	for _, result := range s.Results {
		must(recorder.AddResult(result.message()))
	}
	reads, summary, err := recorder.Done()
	must(err)
	info := &kvrwset.RangeQueryInfo{StartKey: s.Start, EndKey: s.End, ItrExhausted: s.Exhausted}
	if summary != nil {
		rwsetutil.SetMerkelSummary(info, summary)
	} else {
		rwsetutil.SetRawReads(info, reads)
	}
	return info
}

func (w write) message() *kvrwset.KVWrite {
	if w.Value == nil {
		return &kvrwset.KVWrite{Key: w.Key, IsDelete: true}
	}
	return &kvrwset.KVWrite{Key: w.Key, Value: []byte(*w.Value)}
}
