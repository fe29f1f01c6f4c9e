package main

import "slices"

// entry has no value if it is a new leader's empty one.
type entry struct {
	index, term, add, remove int
	value                    *int
}

// snapshot is the state machine as of one entry. Its slices are shared, and so never changed in place.
type snapshot struct {
	index, term    int
	values, voters []int
}

// raftDisk is what survives a restart. Records are only appended, so a later one supersedes its index and all after.
type raftDisk struct {
	term, vote int
	snapshot   snapshot
	records    []entry
}

type raftLog struct {
	disk    *raftDisk
	entries []entry
	applied snapshot
}

func openLog(disk *raftDisk) raftLog {
	log := raftLog{disk: disk, applied: disk.snapshot}
	for _, record := range disk.records {
		offset := record.index - log.base() - 1
		if offset < len(log.entries) && bug("replay-keeps-overwritten-tail") {
			log.entries[offset] = record
		} else {
			log.entries = append(log.entries[:offset], record)
		}
	}
	return log
}

func (s snapshot) with(entries []entry) snapshot {
	s.values, s.voters = slices.Clip(s.values), slices.Clone(s.voters)
	for _, next := range entries {
		s.index, s.term = next.index, next.term
		if next.value != nil {
			s.values = append(s.values, *next.value)
		}
		if next.add != 0 && !slices.Contains(s.voters, next.add) {
			s.voters = append(s.voters, next.add)
		}
		s.voters = slices.DeleteFunc(s.voters, func(voter int) bool { return voter == next.remove })
	}
	return s
}

func (l *raftLog) base() int               { return l.disk.snapshot.index }
func (l *raftLog) last() int               { return l.base() + len(l.entries) }
func (l *raftLog) after(index int) []entry { return l.entries[index-l.base():] }

// voters follows a change as soon as it is in the log, as in Ongaro's thesis.
func (l *raftLog) voters() []int { return l.applied.with(l.after(l.applied.index)).voters }

// termAt gives -1 for an entry that the log does not have.
func (l *raftLog) termAt(index int) int {
	switch {
	case index < l.base() || index > l.last():
		return -1
	case index == l.base():
		return l.disk.snapshot.term
	}
	return l.after(index - 1)[0].term
}

func (l *raftLog) store(next entry) {
	l.entries = append(l.entries[:next.index-l.base()-1], next)
	l.disk.records = append(l.disk.records, next)
}

func (l *raftLog) commit(index int) {
	if count := index - l.applied.index; count > 0 {
		l.applied = l.applied.with(l.after(l.applied.index)[:count])
	}
}

func (l *raftLog) rebase(base snapshot, tail []entry) {
	l.applied, l.disk.snapshot = base, base
	l.entries, l.disk.records = slices.Clone(tail), slices.Clone(tail)
}

func (l *raftLog) compact() {
	base := l.applied
	if bug("snapshot-has-pending-voters") {
		base.voters = l.voters()
	}
	l.rebase(base, l.after(base.index))
}

func (l *raftLog) install(base snapshot) {
	if base.index <= l.applied.index {
		return
	}
	// Entries beyond a matching snapshot may have been acknowledged already.
	var tail []entry
	if l.termAt(base.index) == base.term && !bug("snapshot-drops-tail") {
		tail = l.after(base.index)
	}
	l.rebase(base, tail)
}
