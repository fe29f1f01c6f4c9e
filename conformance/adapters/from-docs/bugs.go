package main

import (
	"fmt"
	"slices"
	"strings"
)

// Profiles share code, so a bug touches all that run its part.
const (
	restarts  = "recovery,full-recovery"
	judging   = "endorsement,full-recovery"
	scanning  = "ranges,endorsement," + restarts
	storing   = "mvcc," + scanning
	schedules = "scheduling,full-scheduling"
)

type defect struct{ name, profiles, effect string }

var catalogue = []defect{
	{"block-number-32-bits", storing, "A stored version keeps only 32 bits of its block number."},
	{"key-split-at-last-separator", storing, "A stored key is split at its last zero byte, which breaks composite keys."},
	{"json-value-rewritten", storing, "A value that is a JSON object is stored as a document, and comes back in other bytes."},
	{"cache-keeps-outgrown-value", storing, "A write that is too large for the cache leaves the key's old row there."},
	{"cache-keeps-old-generation", storing, "A write does not reach the cache's older generation."},
	{"compaction-drops-tombstones", storing, "Merging the newest runs drops tombstones, so rows in older runs come back."},
	{"deleted-page-ends-scan", storing, "A scan ends at a page that holds only tombstones."},
	{"page-resumes-past-children", storing, "A scan skips the keys that extend a page's last key with a zero byte."},
	{"open-end-is-last-character", scanning, "An unbounded range ends at U+FFFF, before keys outside the basic plane."},
	{"summary-drops-last-group", scanning, "A long range's last, partial group of results is counted but not compared."},
	{"namespaces-in-encoded-order", scanning, "Reads are checked in the order of the escaped namespaces."},
	{"majority-in-percent", "policies", "A majority is worked out in whole percent, which rounds a narrow one down."},
	{"rollback-first-word", "policies", "A rule that fails gives back only signers in the bit set's first word."},
	{"threshold-clamped", "policies", "A gate that needs more rules than it has is met by all of them."},
	{"organisation-prefix", "policies", "A signer fits any organisation whose name is a prefix of its own."},
	{"id-index-fixed-width", judging, "The index of used ids keeps only their first 64 bytes."},
	{"policy-marks-concatenated", judging, "Keys with a new policy are marked by namespace and key with no separator."},
	{"deleted-key-read-from-store", judging, "A write after a delete in one batch builds on the stored row, and revives its policy."},
	{"definition-cache-misses-delete", judging, "A deleted definition stays in the cache of definitions."},
	{"wait-count-byte", schedules, "The count of transactions that one waits for wraps at 256."},
	{"reader-sweep-assumes-order", schedules, "Sweeping a long list of readers drops running ones that precede a finished one."},
	{"backlog-overtaken", schedules, "A new block enters a graph that has room ahead of the backlog."},
	{"hull-loses-open-end", "full-scheduling", "Merging a transaction's unbounded and bounded ranges gives a bounded one."},
	{"id-edge-to-first-copy", "full-scheduling", "The third copy of an id waits for the first, and not for the second."},
	{"batch-bytes-wrap", "cutting", "A batch's size with the next envelope is added up in 32 bits."},
	{"batch-full-at-capacity", "cutting", "A batch is cut when its reserved room is full, which is early for a large count."},
	{"label-length-in-characters", "sparse-blocks", "A label's strings carry their length in characters, not bytes."},
	{"leaf-buffer-truncates", "sparse-blocks", "A leaf is hashed from a fixed buffer, which cuts off a long body."},
	{"tree-split-smear", "sparse-blocks", "Rounding to a power of two covers 8 bits, so some trees above 256 leaves split wrongly."},
	{"body-split-at-last-space", "sparse-blocks", "A body's contracts end at its last space, so a value with spaces is refused."},
	{"vote-synced-with-term-only", "raft", "A vote in a term that the node knew already is not made durable."},
	{"replay-keeps-overwritten-tail", "raft", "Replaying the log overwrites entries in place, so a truncated tail comes back."},
	{"snapshot-drops-tail", "raft", "A late snapshot discards the acknowledged entries that follow it."},
	{"snapshot-has-pending-voters", "raft", "A snapshot records the voters of a change that has not committed."},
	{"match-survives-election", "raft", "A leader counts acknowledgements from an earlier term that it led."},
	{"change-before-first-commit", "raft", "A leader changes the voters before it has committed in its own term."},
	{"commit-beyond-verified", "raft", "A follower commits entries past the end of the page that the leader sent."},
	{"block-files-in-name-order", restarts, "Block files are read in the order of their names, so file 10 precedes file 2."},
	{"long-record-taken-as-torn", restarts, "A stored block above 64 KiB is taken for a torn write, and ends the log."},
	{"recovery-saves-before-flush", restarts, "Recovery saves its height without the replayed writes, which a second crash loses."},
	{"recent-codes-wrap", restarts, "An old block that comes again gets the codes of the one that took its place in a ring."},
	{"checkpoint-skips-tombstones", restarts, "A checkpoint does not flush a memory table that holds only deletes."},
	{"replay-from-file-start", "full-recovery", "Recovery replays a whole block file over newer rows, so a policy for a key that was absent takes hold."},
	{"rebuilt-ids-skip-malformed", "full-recovery", "The index of ids is rebuilt without those of malformed transactions."},
}

var planted = map[string]bool{}

func bug(name string) bool { return planted[name] }

func plant(names string) error {
	for _, name := range strings.Split(names, ",") {
		if !slices.ContainsFunc(catalogue, func(next defect) bool { return next.name == name }) {
			return fmt.Errorf("no bug is called %q", name)
		}
		planted[name] = true
	}
	return nil
}
