package main

type event struct {
	Kind string
	Size int
}

type batch struct {
	After     int   `json:"after"`
	Envelopes []int `json:"envelopes"`
}

// pendingCapacity is the most room that a batch reserves before its envelopes arrive.
const pendingCapacity = 512

func cutBatches(events []event, maxCount, preferredBytes int) (batches []batch) {
	fresh := func() []int { return make([]int, 0, min(maxCount, pendingCapacity)) }
	pending, pendingBytes := fresh(), 0
	cut := func(after int) {
		if len(pending) > 0 {
			batches = append(batches, batch{after, pending})
			pending, pendingBytes = fresh(), 0
		}
	}
	for index, next := range events {
		alone := next.Kind == "config" || next.Size > preferredBytes
		total := pendingBytes + next.Size
		if bug("batch-bytes-wrap") {
			total = int(uint32(total))
		}
		if next.Kind == "timeout" || alone || total > preferredBytes {
			cut(index)
		}
		if next.Kind == "timeout" {
			continue
		}
		pending, pendingBytes = append(pending, index), pendingBytes+next.Size
		full := len(pending) == maxCount
		if bug("batch-full-at-capacity") {
			full = len(pending) == cap(pending)
		}
		if alone || full {
			cut(index)
		}
	}
	return batches
}
