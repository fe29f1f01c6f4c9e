package main

import (
	"os"
	"path/filepath"
	"strconv"

	"github.com/hyperledger/fabric/common/metrics/disabled"
	"github.com/hyperledger/fabric/core/ledger"
	"github.com/hyperledger/fabric/core/ledger/kvledger/bookkeeping"
	"github.com/hyperledger/fabric/core/ledger/kvledger/txmgmt/privacyenabledstate"
	"github.com/hyperledger/fabric/core/ledger/kvledger/txmgmt/statedb"
	"github.com/hyperledger/fabric/core/ledger/kvledger/txmgmt/version"
)

// A position is a block's number and an index in it.
type position [2]uint64

type row struct {
	Namespace string   `json:"namespace"`
	Key       string   `json:"key"`
	Value     string   `json:"value"`
	Version   position `json:"version"`
}

// A store is a peer's LevelDB state. Opening one is slow, so cases share it and each gets a channel of its own.
type store struct {
	folder      string
	bookkeepers bookkeeping.Provider
	databases   privacyenabledstate.DBProvider
	channels    int
}

func openStore() *store {
	folder := checked(os.MkdirTemp("", "eovkit-fabric-"))
	bookkeepers := checked(bookkeeping.NewProvider(filepath.Join(folder, "bookkeeping")))
	config := &privacyenabledstate.StateDBConfig{
		StateDBConfig: &ledger.StateDBConfig{},
		LevelDBPath:   filepath.Join(folder, "state"),
	}
	databases := checked(privacyenabledstate.NewCommonStorageDBProvider(bookkeepers, &disabled.Provider{}, nil, config, nil))
	return &store{folder: folder, bookkeepers: bookkeepers, databases: databases}
}

func (s *store) newChannel() privacyenabledstate.DB {
	s.channels++
	return checked(s.databases.GetDBHandle(strconv.Itoa(s.channels)))
}

func (s *store) remove() {
	s.databases.Close()
	s.bookkeepers.Close()
	must(os.RemoveAll(s.folder))
}

func load(db privacyenabledstate.DB, rows []row) {
	updates := privacyenabledstate.NewUpdateBatch()
	for _, r := range rows {
		updates.PubUpdates.Put(r.Namespace, r.Key, []byte(r.Value), version.NewHeight(r.Version[0], r.Version[1]))
	}
	must(db.ApplyPrivacyAwareUpdates(updates, nil))
}

func rowsOf(db privacyenabledstate.DB, namespace string) (rows []row) {
	results := checked(db.GetStateRangeScanIterator(namespace, "", ""))
	defer results.Close()
	for {
		found, ok := checked(results.Next()).(*statedb.VersionedKV)
		if !ok {
			return rows
		}
		at := position{found.Version.BlockNum, found.Version.TxNum}
		rows = append(rows, row{namespace, found.Key, string(found.Value), at})
	}
}
