package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log"
	"math"
	"slices"

	"github.com/hyperledger/fabric-x-committer/api/servicepb"
	"github.com/hyperledger/fabric-x-committer/service/vc"
	"github.com/hyperledger/fabric-x-common/api/applicationpb"
	"github.com/hyperledger/fabric-x-common/api/committerpb"
)

type name struct {
	Namespace string `json:"namespace"`
	Key       string `json:"key"`
}

type row struct {
	name
	Value   string   `json:"value"`
	Version position `json:"version"`
}

// codeOf gives Fabric's name for a status. Any other keeps its own, and so fails the case.
func codeOf(status committerpb.Status) string {
	switch status {
	case committerpb.Status_COMMITTED:
		return "VALID"
	case committerpb.Status_ABORTED_MVCC_CONFLICT:
		return "MVCC_READ_CONFLICT"
	}
	return status.String()
}

func codesOf(verdicts []*verdict) (codes []string) {
	for _, v := range verdicts {
		codes = append(codes, codeOf(v.await()))
	}
	return codes
}

// A block is kept as it was first sent.
type block struct {
	messages []*servicepb.TxWithRef
	verdicts []*verdict
}

// A ledger puts a case to Fabric-X in Fabric-X's terms, and reports the outcome in Fabric's.
type ledger struct {
	database *database
	services *services
	created  int // How many namespaces exist. Cases use them in turn.

	namespaces map[string]string // From the case's names to Fabric-X's.
	histories  map[name]*history
	firstBlock uint64
	blocks     []block
	noted      uint64 // The height at the last checkpoint.
}

// configure commits a configuration, without which no namespace can be created. Only a real verifier would parse it.
func (l *ledger) configure() {
	l.administer("configuration", &applicationpb.TxNamespace{
		NsId:        committerpb.ConfigNamespaceID,
		BlindWrites: []*applicationpb.Write{{Key: []byte(committerpb.ConfigKey)}},
	})
}

func (l *ledger) administer(id string, set *applicationpb.TxNamespace) {
	// No case has a block 0.
	tx := &servicepb.TxWithRef{
		Ref:     &committerpb.TxRef{TxId: "adapter/" + id},
		Content: &applicationpb.Tx{Namespaces: []*applicationpb.TxNamespace{set}},
	}
	if status := l.services.submit([]*servicepb.TxWithRef{tx})[0].await(); status != committerpb.Status_COMMITTED {
		log.Fatalf("%s has the status %v", id, status)
	}
}

// namespaceFor renames, since Fabric allows names that Fabric-X does not, such as those with a dash or a capital.
func (l *ledger) namespaceFor(namespace string) string {
	if l.namespaces[namespace] == "" {
		if len(l.namespaces) == l.created {
			l.createNamespaces(min(l.created+1, 100))
		}
		l.namespaces[namespace] = namespaceID(len(l.namespaces))
	}
	return l.namespaces[namespace]
}

func namespaceID(number int) string {
	return fmt.Sprint("n", number)
}

func (l *ledger) createNamespaces(count int) {
	set := &applicationpb.TxNamespace{NsId: committerpb.MetaNamespaceID}
	for range count {
		set.ReadWrites = append(set.ReadWrites, &applicationpb.ReadWrite{Key: []byte(namespaceID(l.created))})
		l.created++
	}
	l.administer(fmt.Sprint("namespaces-", l.created), set)
}

func (l *ledger) historyOf(key name) *history {
	if l.histories[key] == nil {
		l.histories[key] = &history{}
	}
	return l.histories[key]
}

func (l *ledger) open(state []row, firstBlock uint64) {
	l.firstBlock, l.blocks = firstBlock, nil
	l.database.clear("tx_status")
	for _, id := range l.namespaces {
		l.database.clear(vc.TableName(id))
	}
	l.namespaces, l.histories = map[string]string{}, map[name]*history{}
	tables := map[string][]record{}
	for _, r := range state {
		// Any first version would do. The block's number lets large numbers reach Fabric-X.
		l.histories[r.name] = &history{first: r.Version[0], writes: []change{{at: r.Version}}}
		table := vc.TableName(l.namespaceFor(r.Namespace))
		tables[table] = append(tables[table], record{[]byte(r.Key), []byte(r.Value), r.Version[0]})
	}
	for table, records := range tables {
		l.database.insert(table, records)
	}
}

func (l *ledger) height() uint64 {
	return l.firstBlock + uint64(len(l.blocks))
}

// commit sends each block as soon as the writes that it has read are committed. One that was sent before goes to
// Fabric-X again, which must answer from the statuses that it stored.
func (l *ledger) commit(firstBlock uint64, blocks [][]transaction) (found [][]string) {
	var verdicts [][]*verdict
	for offset, transactions := range blocks {
		if number := firstBlock + uint64(offset); number < l.height() {
			verdicts = append(verdicts, l.services.submit(l.blocks[number-l.firstBlock].messages))
		} else {
			verdicts = append(verdicts, l.extend(transactions))
		}
	}
	for _, ofBlock := range verdicts {
		found = append(found, codesOf(ofBlock))
	}
	return found
}

func (l *ledger) extend(transactions []transaction) []*verdict {
	number, messages := l.height(), make([]*servicepb.TxWithRef, len(transactions))
	for index, tx := range transactions {
		messages[index] = l.message(tx, &committerpb.TxRef{TxId: tx.ID, BlockNum: number, TxNum: uint32(index)})
	}
	verdicts := l.services.submit(messages)
	for index, tx := range transactions {
		for _, write := range tx.Writes {
			h := l.historyOf(write.name)
			h.writes = append(h.writes, change{position{number, uint64(index)}, write.Value == "", verdicts[index]})
		}
	}
	l.blocks = append(l.blocks, block{messages, verdicts})
	return verdicts
}

// checkpoint notes the last block in the database, as the sidecar does every few seconds.
func (l *ledger) checkpoint() {
	l.noted = l.height()
	checked(l.services.SetLastCommittedBlockNumber(context.Background(), &servicepb.BlockRef{Number: l.noted - 1}))
}

// restart replaces the services. PostgreSQL stays up, so a crash loses only the note of the last block. As the
// sidecar does, it then sends the blocks after the noted one again, and Fabric-X must not apply them twice.
func (l *ledger) restart(crash bool) error {
	if !crash {
		l.checkpoint()
	}
	l.services.stop()
	l.services = startServices(l.database.config)
	next := checked(l.services.GetNextBlockNumberToCommit(context.Background(), nil)).Number
	if next != l.noted {
		return fmt.Errorf("Fabric-X asks for block %d, and should ask for %d", next, l.noted)
	}
	var verdicts [][]*verdict
	for _, b := range l.blocks[next-l.firstBlock:] {
		verdicts = append(verdicts, l.services.submit(b.messages))
	}
	var problem error
	for offset, b := range l.blocks[next-l.firstBlock:] {
		if before, again := codesOf(b.verdicts), codesOf(verdicts[offset]); !slices.Equal(before, again) {
			problem = cmp.Or(problem, fmt.Errorf("block %d had %v, and now has %v", next+uint64(offset), before, again))
		}
	}
	l.checkpoint()
	return problem
}

// storedCodes asks Fabric-X for the statuses in its database.
func (l *ledger) storedCodes() (found [][]string) {
	query, stored := &committerpb.TxIDsBatch{}, map[position]committerpb.Status{}
	for _, b := range l.blocks {
		for _, tx := range b.messages {
			query.TxIds = append(query.TxIds, tx.Ref.TxId)
		}
	}
	for _, one := range checked(l.services.GetTransactionsStatus(context.Background(), query)).Status {
		stored[positionOf(one.Ref)] = one.Status
	}
	found = make([][]string, len(l.blocks))
	for offset, b := range l.blocks {
		for _, tx := range b.messages {
			found[offset] = append(found[offset], codeOf(stored[positionOf(tx.Ref)]))
		}
	}
	return found
}

// state reads every row of the case's namespaces from the database.
func (l *ledger) state() (rows []row) {
	for namespace, id := range l.namespaces {
		for _, r := range l.database.records(vc.TableName(id)) {
			if bytes.HasPrefix(r.Key, paddingPrefix) {
				continue
			}
			key := name{namespace, string(r.Key)}
			at, ok := l.historyOf(key).writeOf(r.Version)
			if !ok {
				at = position{r.Version, math.MaxUint32} // No transaction stands there, so the case fails.
			}
			if len(r.Value) > 0 || !ok {
				rows = append(rows, row{key, string(r.Value), at})
			}
		}
	}
	return rows
}
