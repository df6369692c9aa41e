package poller

import "sync"

const (
	// maxChunks is the most that one system call can gather (IOV_MAX).
	maxChunks = 1024
	// Once packAfter chunks are queued, those of up to smallChunk bytes are copied into shared
	// blocks. Otherwise a peer that provokes two-byte answers and reads none of them would hold
	// many times more memory than its queue's size shows.
	packAfter  = 64
	smallChunk = 512
	packBlock  = 4096
)

// outbox is a connection's unsent bytes, as references to its senders' slices.
// Queued bytes never move or change, so a write may be in flight on them while
// more are pushed.
type outbox struct {
	first []byte   // the usual case, one chunk, touches no other memory
	rest  *backlog // nil unless there are several
	size  int
}

type backlog struct {
	chunks [][]byte
	head   int    // chunks before it have been sent
	spare  []byte // empty, with the capacity left in the current pack block
	packed bool   // the last chunk ends where spare begins
}

var backlogs = sync.Pool{New: func() any { return new(backlog) }}

func (o *outbox) push(p []byte) {
	o.size += len(p)
	if o.first == nil {
		o.first = p
		return
	}
	if o.rest == nil {
		o.rest = backlogs.Get().(*backlog)
	}
	o.rest.push(p)
}

func (b *backlog) push(p []byte) {
	if len(b.chunks)-b.head < packAfter || len(p) > smallChunk {
		b.chunks, b.packed = append(b.chunks, p), false
		return
	}
	if cap(b.spare) < len(p) {
		b.spare, b.packed = make([]byte, 0, packBlock), false
	}
	if !b.packed {
		b.chunks, b.packed = append(b.chunks, b.spare), true
	}
	last := &b.chunks[len(b.chunks)-1]
	*last = append(*last, p...)
	b.spare = (*last)[len(*last):]
}

// gather appends the oldest chunks to dst, as many as one system call takes.
func (o *outbox) gather(dst [][]byte) [][]byte {
	dst = append(dst, o.first)
	if o.rest != nil {
		waiting := o.rest.chunks[o.rest.head:]
		dst = append(dst, waiting[:min(len(waiting), maxChunks-1)]...)
	}
	return dst
}

// take moves the oldest bytes to dst, until that has limit of them.
func (o *outbox) take(dst []byte, limit int) []byte {
	for o.size > 0 && len(dst) < limit {
		n := min(len(o.first), limit-len(dst))
		dst = append(dst, o.first[:n]...)
		o.advance(n)
	}
	return dst
}

// advance drops the first n bytes.
func (o *outbox) advance(n int) {
	o.size -= n
	for n > 0 {
		if n < len(o.first) {
			o.first = o.first[n:]
			return
		}
		n -= len(o.first)
		o.first = o.pop()
	}
}

func (o *outbox) pop() []byte {
	b := o.rest
	if b == nil {
		return nil
	}
	next := b.chunks[b.head]
	b.chunks[b.head] = nil
	b.head++
	switch {
	case b.head == len(b.chunks):
		*b = backlog{chunks: b.chunks[:0]}
		backlogs.Put(b)
		o.rest = nil
	case b.head >= packAfter && b.head > len(b.chunks)/2:
		// Reuse the space of the sent chunks, or a queue that never quite empties would grow for ever.
		kept := copy(b.chunks, b.chunks[b.head:])
		clear(b.chunks[kept:])
		b.chunks, b.head = b.chunks[:kept], 0
	}
	return next
}
