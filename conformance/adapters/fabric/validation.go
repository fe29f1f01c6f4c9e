package main

import (
	"github.com/hyperledger/fabric-protos-go/common"
	"github.com/hyperledger/fabric-protos-go/peer"
	"github.com/hyperledger/fabric/bccsp/sw"
	"github.com/hyperledger/fabric/core/ledger"
	"github.com/hyperledger/fabric/core/ledger/kvledger/txmgmt/privacyenabledstate"
	"github.com/hyperledger/fabric/core/ledger/kvledger/txmgmt/validator/valimpl"
	"github.com/hyperledger/fabric/core/ledger/kvledger/txmgmt/version"
	"github.com/hyperledger/fabric/core/ledger/util"
	"github.com/hyperledger/fabric/protoutil"
)

var hasher = checked(sw.NewDefaultSecurityLevelWithKeystore(sw.NewDummyKeyStore()))

type chain struct {
	State      []row
	FirstBlock uint64 `json:"first_block"`
	Blocks     [][]transaction
}

func validate(c chain, db privacyenabledstate.DB) object {
	load(db, c.State)
	// Only config transactions need the transaction manager and the processors.
	validator := valimpl.NewStatebasedValidator(nil, db, nil, hasher)
	codes := make([][]string, len(c.Blocks))
	for i, transactions := range c.Blocks {
		number := c.FirstBlock + uint64(i)
		block := &ledger.BlockAndPvtData{Block: blockOf(number, transactions)}
		updates, outcomes, err := validator.ValidateAndPrepareBatch(block, true)
		must(err)
		must(db.ApplyPrivacyAwareUpdates(updates, version.NewHeight(number, uint64(len(transactions)-1))))
		for _, outcome := range outcomes {
			codes[i] = append(codes[i], outcome.ValidationCode.String())
		}
	}
	var state []row
	for namespace := range c.namespaces() {
		state = append(state, rowsOf(db, namespace)...)
	}
	return object{"codes": codes, "state": state}
}

// blockOf gives a block as the ledger gets it when every transaction has passed the endorsement checks.
func blockOf(number uint64, transactions []transaction) *common.Block {
	block := protoutil.NewBlock(number, nil)
	for _, tx := range transactions {
		block.Data.Data = append(block.Data.Data, tx.envelope())
	}
	flags := util.NewTxValidationFlagsSetValue(len(transactions), peer.TxValidationCode_VALID)
	block.Metadata.Metadata[common.BlockMetadataIndex_TRANSACTIONS_FILTER] = flags
	return block
}

// namespaces are those that may hold a key. Fabric's state cannot list them.
func (c chain) namespaces() map[string]bool {
	names := map[string]bool{}
	for _, r := range c.State {
		names[r.Namespace] = true
	}
	for _, block := range c.Blocks {
		for _, tx := range block {
			for _, write := range tx.Writes {
				names[write.Namespace] = true
			}
		}
	}
	return names
}
