package main

import (
	"net/url"
	"slices"
)

const (
	valid     = "VALID"
	groupSize = 50 // A range's results are compared in groups, as in Fabric's Merkle summaries.
)

// validator judges one block. The store stays as the previous block left it, and updates has the rest.
type validator struct {
	*peer
	updates          table
	seen, repolicied map[string]bool
}

func newValidator(owner *peer) *validator {
	return &validator{owner, table{}, map[string]bool{}, map[string]bool{}}
}

func (v *validator) readCode(t transaction) string {
	code, first := valid, ""
	fail := func(namespace, failure string) {
		if bug("namespaces-in-encoded-order") {
			namespace = url.PathEscape(namespace)
		}
		if code == valid || namespace < first {
			code, first = failure, namespace
		}
	}
	for _, get := range t.Reads {
		_, written := v.updates[get.encode()]
		stored := v.state.get(get.name)
		if written || (stored.Value == "") != (get.Version == nil) || get.Version != nil && *get.Version != stored.Version {
			fail(get.Namespace, "MVCC_READ_CONFLICT")
		}
	}
	for _, query := range t.Ranges {
		if !v.holds(query) {
			fail(query.Namespace, "PHANTOM_READ_CONFLICT")
		}
	}
	return code
}

func (v *validator) holds(query scan) bool {
	end := query.End
	switch {
	case end == "" && bug("open-end-is-last-character"):
		end = "\uffff"
	case end == "":
		end = "\xff"
	case !query.Exhausted:
		end += "\x00"
	}
	found := v.state.scan(name{query.Namespace, query.Start}.encode(), name{query.Namespace, end}.encode(), v.updates)
	count := len(found)
	if count > groupSize && bug("summary-drops-last-group") {
		count -= count % groupSize
	}
	same := func(now row, then result) bool { return now.Key == then.Key && now.Version == then.Version }
	return len(found) == len(query.Results) && slices.EqualFunc(found[:count], query.Results[:count], same)
}

// stage adds a valid transaction's writes to the block's updates.
func (v *validator) stage(t transaction, position version) {
	staged := map[name]row{}
	for _, key := range t.written() {
		record, written := v.updates[key.encode()]
		if written && (record != "" || !bug("deleted-key-read-from-store")) {
			staged[key] = decodeRow(key, record)
		} else {
			staged[key] = v.state.get(key)
		}
	}
	for _, write := range t.Writes {
		staged[write.name] = row{name: write.name, Value: write.Value, Policy: staged[write.name].Policy}
		v.updates[write.name.encode()] = ""
	}
	for _, write := range t.Policies {
		staged[write.name] = row{name: write.name, Value: staged[write.name].Value, Policy: write.Policy}
	}
	// A policy for an absent key writes nothing, so only deletes leave tombstones.
	for key, next := range staged {
		if next.Version = position; next.Value != "" {
			v.updates[key.encode()] = next.encode()
		}
	}
}
