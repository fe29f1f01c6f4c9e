package main

// cluster keeps every message, since one may be delivered again. A message's id is its index.
type cluster struct {
	nodes      map[int]*node
	messages   []message
	maxEntries int
}

func newCluster(nodes, members, maxEntries int) *cluster {
	c := &cluster{nodes: map[int]*node{}, maxEntries: max(maxEntries, 1)}
	var first snapshot
	for id := 1; id <= members; id++ {
		first.voters = append(first.voters, id)
	}
	for id := 1; id <= nodes; id++ {
		c.nodes[id] = startNode(c, id, &raftDisk{snapshot: first})
	}
	return c
}

func (c *cluster) handle(r request) object {
	n, firstNew := c.nodes[r.Node], len(c.messages)
	switch r.Op {
	case "election_timeout":
		n.campaign()
	case "heartbeat":
		n.broadcast()
	case "propose":
		n.propose(entry{value: &r.Value, add: r.Add, remove: r.Remove})
	case "receive_message":
		n.receive(c.messages[r.ID])
	case "restart_node":
		*n = *startNode(c, n.id, n.disk)
	case "compact_log":
		n.compact()
	}
	n.sync()
	var committed, sent []object
	for _, value := range n.applied.values {
		committed = append(committed, object{"values": []int{value}})
	}
	for id := firstNew; id < len(c.messages); id++ {
		sent = append(sent, object{"id": id, "to": c.messages[id].to})
	}
	return object{"term": n.term, "leads": n.leads, "committed": committed, "sent": sent}
}
