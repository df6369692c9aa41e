package poller

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"
)

// An outbox must behave as a plain byte slice does, while a write that has
// gathered its chunks is in flight and others share its pool and its senders' memory.
func TestOutboxMatchesAByteSlice(t *testing.T) {
	source := make([]byte, 1<<16)
	_, _ = rand.NewChaCha8([32]byte{}).Read(source)
	pristine := bytes.Clone(source)
	for seed := range uint64(20) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			var boxes [2]modelledOutbox
			for range 100 {
				box := &boxes[random.IntN(len(boxes))]
				box.pushSome(random, source)
				inFlight := box.gather(nil)
				box.pushSome(random, source)
				box.writeSome(t, random, inFlight)
			}
			for i := range boxes {
				for box := &boxes[i]; len(box.model) > 0; {
					box.writeSome(t, random, box.gather(nil))
				}
			}
			if !bytes.Equal(source, pristine) {
				t.Fatal("a sender's memory was written to")
			}
		})
	}
}

type modelledOutbox struct {
	outbox
	model []byte
}

func (m *modelledOutbox) pushSome(random *rand.Rand, source []byte) {
	sizeBits := random.IntN(11)
	for range 1 + random.IntN(1<<random.IntN(10)) {
		p := source[random.IntN(len(source)/2):][:1+random.IntN(1<<sizeBits)]
		m.push(p)
		m.model = append(m.model, p...)
	}
}

func (m *modelledOutbox) writeSome(t *testing.T, random *rand.Rand, chunks [][]byte) {
	t.Helper()
	offered := 0
	for _, chunk := range chunks {
		if len(chunk) == 0 || !bytes.HasPrefix(m.model[offered:], chunk) {
			t.Fatalf("the chunk at byte %d is empty or wrong", offered)
		}
		offered += len(chunk)
	}
	n := []int{0, len(chunks[0]), random.IntN(offered), offered}[random.IntN(4)]
	m.advance(n)
	m.model = m.model[n:]
	if m.size != len(m.model) {
		t.Fatalf("size is %d, want %d", m.size, len(m.model))
	}
	if m.size == 0 && (m.first != nil || m.rest != nil) {
		t.Fatal("an empty outbox holds memory")
	}
}

func TestOutboxGathersNoMoreThanOneCallTakes(t *testing.T) {
	var box outbox
	for range 2 * maxChunks {
		box.push(make([]byte, smallChunk+1))
	}
	if gathered := len(box.gather(nil)); gathered != maxChunks {
		t.Errorf("gathered %d chunks, want %d", gathered, maxChunks)
	}
}

func TestOutboxPacksTinyChunks(t *testing.T) {
	var box outbox
	for range 100_000 {
		box.push([]byte("ab"))
	}
	if chunks, most := len(box.rest.chunks), packAfter+box.size/packBlock+1; chunks > most {
		t.Errorf("%d bytes take %d chunks, want at most %d", box.size, chunks, most)
	}
}

func TestAnOutboxThatNeverEmptiesDoesNotGrow(t *testing.T) {
	var box outbox
	chunk := []byte("ab")
	for i := range 100_000 {
		if box.push(chunk); i >= 10 {
			box.advance(len(chunk))
		}
	}
	if chunks := len(box.rest.chunks); chunks > 2*packAfter {
		t.Errorf("10 queued chunks take %d places", chunks)
	}
}
