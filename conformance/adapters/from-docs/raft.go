package main

import "slices"

type messageKind int

const (
	askVote messageKind = iota
	answerVote
	appendEntries
	answerAppend
)

type message struct {
	kind                   messageKind
	from, to, term         int
	index, logTerm, commit int
	success                bool
	entries                []entry
	snapshot               *snapshot
}

type node struct {
	raftLog
	cluster        *cluster
	id, term, vote int
	leads          bool
	votes          map[int]bool // It is nil unless the node is a candidate.
	next, match    map[int]int
}

func startNode(owner *cluster, id int, disk *raftDisk) *node {
	return &node{raftLog: openLog(disk), cluster: owner, id: id, term: disk.term, vote: disk.vote, match: map[int]int{}}
}

// sync runs before an event's messages leave, and skips the write if nothing changed.
func (n *node) sync() {
	if n.term != n.disk.term || n.vote != n.disk.vote && !bug("vote-synced-with-term-only") {
		n.disk.term, n.disk.vote = n.term, n.vote
	}
}

func (n *node) send(to int, m message) {
	if to != n.id {
		m.from, m.to, m.term = n.id, to, n.term
		n.cluster.messages = append(n.cluster.messages, m)
	}
}

func (n *node) quorum(agrees func(voter int) bool) bool {
	voters := n.voters()
	total := len(voters)
	return total-len(slices.DeleteFunc(voters, agrees)) > total/2
}

// isMember holds until a node's removal commits, because until then it may be the only one that can win.
func (n *node) isMember() bool {
	return slices.Contains(n.voters(), n.id) || slices.Contains(n.applied.voters, n.id)
}

func (n *node) campaign() {
	if n.leads || !n.isMember() {
		return
	}
	n.term, n.vote, n.votes = n.term+1, n.id, map[int]bool{n.id: true}
	for _, voter := range n.voters() {
		n.send(voter, message{kind: askVote, index: n.last(), logTerm: n.termAt(n.last())})
	}
	n.countVotes()
}

func (n *node) countVotes() {
	if n.quorum(func(voter int) bool { return n.votes[voter] }) {
		n.leads, n.votes, n.next = true, nil, map[int]int{}
		if !bug("match-survives-election") {
			clear(n.match)
		}
		n.propose(entry{})
	}
}

func (n *node) propose(next entry) {
	isChange := func(e entry) bool { return e.add != 0 || e.remove != 0 }
	// Without a commit in its own term, a leader cannot rule out a rival's unseen change.
	established := n.applied.term == n.term || bug("change-before-first-commit")
	if !n.leads || isChange(next) && (!established || slices.ContainsFunc(n.after(n.applied.index), isChange)) {
		return
	}
	next.index, next.term = n.last()+1, n.term
	n.store(next)
	n.match[n.id] = next.index
	if !n.advance() {
		n.broadcast()
	}
}

func (n *node) broadcast() {
	if n.leads {
		for _, voter := range n.voters() {
			n.replicate(voter)
		}
	}
}

func (n *node) replicate(to int) {
	if n.next[to] == 0 {
		n.next[to] = n.last()
	}
	m := message{kind: appendEntries, index: n.next[to] - 1, commit: n.applied.index}
	if base := n.disk.snapshot; m.index < base.index {
		m.index, m.snapshot = base.index, &base
	} else {
		pending := n.after(m.index)
		m.entries = slices.Clone(pending[:min(len(pending), n.cluster.maxEntries)])
	}
	m.logTerm = n.termAt(m.index)
	n.send(to, m)
}

// advance commits what a majority holds, and says whether it has told the followers so.
func (n *node) advance() bool {
	for index := n.last(); index > n.applied.index && n.termAt(index) == n.term; index-- {
		if n.quorum(func(voter int) bool { return n.match[voter] >= index }) {
			n.commit(index)
			n.broadcast()
			n.leads = n.isMember()
			return true
		}
	}
	return false
}

func (n *node) receive(m message) {
	if m.term > n.term {
		n.term, n.vote, n.leads, n.votes = m.term, 0, false, nil
	}
	current := m.term == n.term
	switch {
	case m.kind == askVote:
		lastTerm := n.termAt(n.last())
		upToDate := m.logTerm > lastTerm || m.logTerm == lastTerm && m.index >= n.last()
		granted := current && upToDate && (n.vote == 0 || n.vote == m.from)
		if granted {
			n.vote = m.from
		}
		n.send(m.from, message{kind: answerVote, success: granted})
	case m.kind == answerVote && current && n.votes != nil:
		n.votes[m.from] = n.votes[m.from] || m.success
		n.countVotes()
	case m.kind == appendEntries && current:
		n.votes = nil
		n.send(m.from, n.follow(m))
	case m.kind == appendEntries:
		n.send(m.from, message{kind: answerAppend, index: n.last()})
	case m.kind == answerAppend && current && n.leads:
		n.acknowledge(m)
	}
}

func (n *node) follow(m message) message {
	if m.snapshot != nil {
		n.install(*m.snapshot)
	}
	if m.index > n.applied.index && n.termAt(m.index) != m.logTerm {
		// The committed prefix always matches, so one retry is enough.
		return message{kind: answerAppend, index: n.applied.index}
	}
	for _, next := range m.entries {
		if next.index > n.applied.index && n.termAt(next.index) != next.term {
			n.store(next)
		}
	}
	verified := m.index + len(m.entries)
	if bug("commit-beyond-verified") {
		n.commit(min(m.commit, n.last()))
	}
	n.commit(min(m.commit, verified))
	return message{kind: answerAppend, success: true, index: max(verified, n.applied.index)}
}

func (n *node) acknowledge(m message) {
	if !m.success {
		if next := max(m.index, n.match[m.from]) + 1; next < n.next[m.from] {
			n.next[m.from] = next
			n.replicate(m.from)
		}
		return
	}
	if m.index > n.match[m.from] || m.index >= n.next[m.from] {
		n.match[m.from], n.next[m.from] = max(m.index, n.match[m.from]), m.index+1
		if !n.advance() && m.index < n.last() {
			n.replicate(m.from)
		}
	}
}
