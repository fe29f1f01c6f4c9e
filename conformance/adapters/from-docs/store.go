package main

import (
	"maps"
	"slices"
)

const (
	memoryLimit    = 256 // The memory table becomes a run once it has this many keys.
	runLimit       = 3
	pageSize       = 100
	cacheSize      = 128 // This is for each of the two generations.
	cacheableBytes = 4096
)

// table maps encoded keys to encoded rows. An empty row hides those in older tables.
type table map[string]string

// run is a table that no longer changes, with its keys in order.
type run struct {
	table
	keys []string
}

// manifest is the durable part of the state database.
type manifest struct {
	runs   []run // The oldest is first.
	height uint64
}

// store is a log-structured state database, behind a cache.
type store struct {
	manifest
	memory, young, old table
}

func openStore(saved manifest) *store { return &store{saved, table{}, table{}, table{}} }
func newRun(rows table) run           { return run{rows, slices.Sorted(maps.Keys(rows))} }

func (s *store) lookup(key string) string {
	record, found := s.memory[key]
	for index := len(s.runs) - 1; index >= 0 && !found; index-- {
		record, found = s.runs[index].table[key]
	}
	return record
}

func (s *store) get(key name) row {
	encoded := key.encode()
	record, found := s.young[encoded]
	if !found {
		if record, found = s.old[encoded]; !found {
			record = s.lookup(encoded)
		}
		if len(s.young) >= cacheSize {
			s.young, s.old = table{}, s.young
		}
		if len(record) <= cacheableBytes {
			s.young[encoded] = record
		}
	}
	return decodeRow(key, record)
}

func (s *store) apply(updates table, height uint64) {
	for key, record := range updates {
		s.memory[key] = record
		if _, cached := s.young[key]; cached && len(record) <= cacheableBytes {
			s.young[key] = record
		} else if !bug("cache-keeps-outgrown-value") {
			delete(s.young, key)
		}
		if !bug("cache-keeps-old-generation") {
			delete(s.old, key)
		}
	}
	if s.height = height; len(s.memory) >= memoryLimit {
		s.flush()
	}
}

func (s *store) pendingBytes() (total int) {
	for _, record := range s.memory {
		total += len(record)
	}
	return total
}

func (s *store) flush() {
	if len(s.memory) == 0 {
		return
	}
	// Saved manifests share the list of runs, so it is copied.
	runs := slices.Clone(s.runs)
	if last := len(runs) - 1; len(runs) >= runLimit {
		merged := maps.Clone(runs[last].table)
		maps.Copy(merged, s.memory)
		if bug("compaction-drops-tombstones") {
			maps.DeleteFunc(merged, func(_, record string) bool { return record == "" })
		}
		runs, s.memory = runs[:last], merged
	}
	s.runs, s.memory = append(runs, newRun(s.memory)), table{}
}

// page gives the first keys from start and before end, tombstones included.
func page(runs []run, start, end string) (keys []string) {
	for _, next := range runs {
		low, _ := slices.BinarySearch(next.keys, start)
		high, _ := slices.BinarySearch(next.keys, max(start, end))
		keys = append(keys, next.keys[low:min(high, low+pageSize)]...)
	}
	keys = nameSet(keys)
	return keys[:min(len(keys), pageSize)]
}

// scan gives the rows from start and before end, as they would be after the updates.
func (s *store) scan(start, end string, updates table) (rows []row) {
	recent := table{}
	for _, source := range []table{s.memory, updates} {
		for key, record := range source {
			if start <= key && key < end {
				recent[key] = record
			}
		}
	}
	runs := append(slices.Clone(s.runs), newRun(recent))
	for {
		keys, before := page(runs, start, end), len(rows)
		for _, key := range keys {
			record, found := recent[key]
			if !found {
				record = s.lookup(key)
			}
			if record != "" {
				rows = append(rows, decodeRow(decodeName(key), record))
			}
		}
		if len(keys) < pageSize || len(rows) == before && bug("deleted-page-ends-scan") {
			return rows
		}
		if start = keys[pageSize-1] + "\x00"; bug("page-resumes-past-children") {
			start = keys[pageSize-1] + "\x01"
		}
	}
}

// rows relies on 0xff, which no UTF-8 text contains.
func (s *store) rows() []row { return s.scan("", "\xff", nil) }
