package main

import "slices"

const (
	recentBlocks = 16 // The codes of this many blocks stay in memory.
	replayBatch  = 32 // Recovery writes this many blocks to the state database at once.
)

// peerDisk is what survives a restart.
type peerDisk struct {
	firstBlock  uint64
	endorsement bool
	files       blockFiles
	state       manifest
}

type peer struct {
	disk        *peerDisk
	state       *store
	height      uint64
	ids         map[string]bool
	definitions map[string]string
	recent      [recentBlocks]block
}

func createPeer(rows []row, firstBlock uint64, endorsement bool) *peer {
	initial := table{}
	for _, next := range rows {
		initial[next.name.encode()] = next.encode()
	}
	return openPeer(&peerDisk{firstBlock, endorsement, blockFiles{}, manifest{[]run{newRun(initial)}, firstBlock}})
}

// openPeer rebuilds the index of ids, and replays the blocks that the state database lacks.
func openPeer(disk *peerDisk) *peer {
	p := &peer{disk: disk, state: openStore(disk.state), height: disk.firstBlock, ids: map[string]bool{}, definitions: map[string]string{}}
	resume := disk.state.height
	if bug("replay-from-file-start") {
		resume -= (resume - disk.firstBlock) % blocksPerFile
	}
	var missing []block
	for _, stored := range disk.files.read() {
		if bug("rebuilt-ids-skip-malformed") {
			p.index(block{stored.Number, slices.DeleteFunc(slices.Clone(stored.Transactions), isMalformed), stored.Codes})
		} else {
			p.index(stored)
		}
		if stored.Number >= resume {
			missing = append(missing, stored)
		}
	}
	for blocks := range slices.Chunk(missing, replayBatch) {
		replay := newValidator(p)
		for _, stored := range blocks {
			for index, t := range stored.Transactions {
				if stored.Codes[index] == valid {
					replay.stage(t, version{stored.Number, uint64(index)})
				}
			}
		}
		p.state.apply(replay.updates, blocks[len(blocks)-1].Number+1)
	}
	if bug("recovery-saves-before-flush") {
		disk.state = p.state.manifest
	}
	return p
}

func isMalformed(t transaction) bool { return t.Flaw == "BAD_RWSET" }

func (p *peer) index(stored block) {
	for _, t := range stored.Transactions {
		p.ids[idKey(t.ID)] = true
	}
	p.height, p.recent[stored.Number%recentBlocks] = stored.Number+1, stored
}

func (p *peer) checkpoint() {
	if !bug("checkpoint-skips-tombstones") || p.state.pendingBytes() > 0 {
		p.state.flush()
	}
	p.disk.state = p.state.manifest
}

func (p *peer) commit(transactions []transaction) {
	next, v := block{Number: p.height, Transactions: transactions}, newValidator(p)
	for index, t := range transactions {
		code := valid
		if p.disk.endorsement {
			code = v.policyCode(t)
		}
		if code == valid {
			code = v.readCode(t)
		}
		if code == valid {
			v.stage(t, version{next.Number, uint64(index)})
		}
		next.Codes = append(next.Codes, code)
	}
	p.disk.files.append(next.Number-p.disk.firstBlock, next)
	p.index(next)
	p.state.apply(v.updates, p.height)
	for contract := range p.definitions {
		record, written := v.updates[name{lifecycle, contract}.encode()]
		if written && (record != "" || !bug("definition-cache-misses-delete")) {
			delete(p.definitions, contract)
		}
	}
}

// deliver commits those of the blocks that are new, and gives the codes of all.
func (p *peer) deliver(first uint64, blocks [][]transaction) (codes [][]string) {
	var stored []block
	for offset, transactions := range blocks {
		number := first + uint64(offset)
		if number >= p.height {
			p.commit(transactions)
		}
		found := p.recent[number%recentBlocks]
		if found.Number < number || found.Number > number && !bug("recent-codes-wrap") {
			if stored == nil {
				stored = p.disk.files.read()
			}
			found = stored[number-p.disk.firstBlock]
		}
		codes = append(codes, found.Codes)
	}
	return codes
}

func (p *peer) codes() (codes [][]string) {
	for _, stored := range p.disk.files.read() {
		codes = append(codes, stored.Codes)
	}
	return codes
}
