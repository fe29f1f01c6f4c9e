package main

import "slices"

const (
	window      = 1024 // The most transactions in the graph. It is refilled when half empty.
	readerSweep = 32   // A key's list of readers is swept of finished ones at this length.
)

type task struct {
	transaction
	position   version
	waitsFor   int
	dependants []*task
	finished   bool
}

// users are those that a newcomer to a key waits for. They wait for all earlier ones in turn.
type users struct {
	writer  *task
	readers []*task
}

type scheduler struct {
	graph    map[version]*task
	backlog  []*task
	keys     map[name]*users
	ids      map[string]*task
	scanners []*task
	released []version
}

func newScheduler() *scheduler {
	return &scheduler{graph: map[version]*task{}, keys: map[name]*users{}, ids: map[string]*task{}}
}

func isFinished(t *task) bool { return t.finished }

func (t *task) waitFor(earlier ...*task) {
	for _, other := range earlier {
		if other == nil || other == t || other.finished {
			continue
		}
		if count := len(other.dependants); count > 0 && other.dependants[count-1] == t {
			continue
		}
		other.dependants = append(other.dependants, t)
		t.waitsFor++
		if bug("wait-count-byte") {
			t.waitsFor = int(uint8(t.waitsFor))
		}
	}
}

func (t *task) scans(key name) bool {
	return slices.ContainsFunc(t.Ranges, func(r scan) bool { return r.contains(key) })
}

// hulls widens the ranges of each namespace to one, which can only add edges.
func hulls(ranges []scan) (merged []scan) {
	for _, next := range ranges {
		index := slices.IndexFunc(merged, func(r scan) bool { return r.Namespace == next.Namespace })
		if index < 0 {
			merged = append(merged, next)
			continue
		}
		hull := &merged[index]
		open := hull.End == "" || next.End == ""
		hull.Start, hull.End, hull.Exhausted = min(hull.Start, next.Start), max(hull.End, next.End), false
		if open && !bug("hull-loses-open-end") {
			hull.End = ""
		}
	}
	return merged
}

func (s *scheduler) usersOf(key name) *users {
	if s.keys[key] == nil {
		s.keys[key] = &users{}
	}
	return s.keys[key]
}

func (s *scheduler) read(t *task, key name) {
	entry := s.usersOf(key)
	t.waitFor(entry.writer)
	if len(entry.readers) >= readerSweep {
		if bug("reader-sweep-assumes-order") {
			for slices.ContainsFunc(entry.readers, isFinished) {
				entry.readers = entry.readers[1:]
			}
		}
		entry.readers = slices.DeleteFunc(entry.readers, isFinished)
	}
	entry.readers = append(entry.readers, t)
}

func (s *scheduler) write(t *task, key name) {
	entry := s.usersOf(key)
	t.waitFor(entry.writer)
	t.waitFor(entry.readers...)
	*entry = users{writer: t}
	for _, scanner := range s.scanners {
		if scanner.scans(key) {
			t.waitFor(scanner)
		}
	}
}

func (s *scheduler) admit(t *task) {
	s.graph[t.position] = t
	for _, read := range t.Reads {
		s.read(t, read.name)
	}
	// Reading the configuration and the definitions gives the config and ep- edges.
	s.read(t, configKey)
	for _, contract := range t.contracts() {
		s.read(t, name{lifecycle, contract})
	}
	if t.Ranges = hulls(t.Ranges); len(t.Ranges) > 0 {
		for key, entry := range s.keys {
			if t.scans(key) {
				t.waitFor(entry.writer)
			}
		}
		s.scanners = append(slices.DeleteFunc(s.scanners, isFinished), t)
	}
	for _, key := range t.written() {
		s.write(t, key)
	}
	previous := s.ids[t.ID]
	t.waitFor(previous)
	if previous == nil || previous.finished || !bug("id-edge-to-first-copy") {
		s.ids[t.ID] = t
	}
	if t.waitsFor == 0 {
		s.released = append(s.released, t.position)
	}
}

func (s *scheduler) add(block uint64, transactions []transaction) {
	for index, next := range transactions {
		t := &task{transaction: next, position: version{block, uint64(index)}}
		if len(s.graph) < window && (len(s.backlog) == 0 || bug("backlog-overtaken")) {
			s.admit(t)
		} else {
			s.backlog = append(s.backlog, t)
		}
	}
}

func (s *scheduler) finish(position version) {
	t := s.graph[position]
	t.finished = true
	delete(s.graph, position)
	for _, later := range t.dependants {
		if later.waitsFor--; later.waitsFor == 0 {
			s.released = append(s.released, later.position)
		}
	}
	if len(s.graph) <= window/2 {
		for ; len(s.backlog) > 0 && len(s.graph) < window; s.backlog = s.backlog[1:] {
			s.admit(s.backlog[0])
		}
	}
}

func (s *scheduler) report() object {
	released := s.released
	s.released = nil
	return object{"released": released}
}
