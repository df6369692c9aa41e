package bus

import (
	"maps"
	"slices"
	"time"

	"github.com/roomcast/roomcast/internal/bushooks"
	"github.com/roomcast/roomcast/internal/store"
)

const (
	// syncWait is how long Sync waits for a node.
	syncWait = time.Second
	// answerPart is the most of an answer that goes in one NATS message.
	answerPart = 128 << 10
)

// Question is a call to every other live node's [Handler.Answer].
type Question struct {
	// Topic tells the kinds of question apart. The empty one is Sync's.
	Topic string
	// Body may be as large as a message's data, or 128 KiB. Answers may be of any size.
	Body []byte
	// Wait is the time that the nodes have to answer.
	Wait time.Duration
	// Each, if set, is given every answer, in line with all else that its node sent.
	Each func(from NodeID, name string, answer []byte)
	// Done is called last, with the sorted names of the nodes that did not answer.
	Done func(missing []string)
}

// asked is an open question. The receiver owns it once it is in the table.
type asked struct {
	Question
	number  uint64
	silent  map[NodeID]string // have not answered
	awaited map[NodeID][]byte // those of them that are expected to, with their answers so far
	timer   *time.Timer
}

// Ask never calls back before it returns.
func (b *Bus) Ask(question Question) {
	b.ask(question, b.subjects.EveryNode(), func(NodeID) bool { return true })
}

func init() {
	bushooks.AskOne = func(bus any, node uint64, question any) {
		b := bus.(*Bus)
		b.ask(question.(Question), b.subjects.Node(node), func(id NodeID) bool { return id == NodeID(node) })
	}
}

// ask sends a question to a subject, and waits for the nodes that hear it.
func (b *Bus) ask(question Question, subject string, hears func(NodeID) bool) {
	t := &b.peers
	q := &asked{Question: question, silent: map[NodeID]string{}, awaited: map[NodeID][]byte{}}
	t.mu.Lock()
	defer t.mu.Unlock()
	for id, p := range t.nodes {
		if !hears(id) {
			continue
		}
		q.silent[id] = p.name
		if time.Since(p.heardAt) < doubtAfter && b.connected.Load() {
			q.awaited[id] = nil
		}
	}
	t.lastQuestion++
	q.number = t.lastQuestion
	t.questions[q.number] = q
	if len(q.silent) > 0 {
		// Even a node in doubt should act on it, if it can.
		b.publishLater(subject, store.Record{Kind: store.KindQuestion, Numbers: [3]uint64{uint64(b.id), q.number}, Text: q.Topic, Body: q.Body}.Encode())
	}
	giveUp := func() { b.tasks.Put(func() { b.finishQuestion(q) }) }
	if len(q.awaited) == 0 {
		giveUp()
	} else {
		q.timer = time.AfterFunc(q.Wait, giveUp)
	}
}

func (b *Bus) answer(asker NodeID, question store.Record) {
	reply := func(answer []byte) {
		numbers := [3]uint64{uint64(b.id), question.Numbers[1], uint64(len(answer))}
		// One call sends all parts, so that nothing this node says later comes between them.
		b.outbound.Put(func() {
			for more := true; more; more = len(answer) > 0 {
				part := answer[:min(len(answer), answerPart)]
				answer = answer[len(part):]
				_ = b.live.Publish(b.subjects.Node(uint64(asker)), store.Record{Kind: store.KindAnswer, Numbers: numbers, Body: part}.Encode())
			}
		})
	}
	if question.Text == "" {
		reply(nil)
	} else {
		b.handler.Answer(question.Text, question.Body, reply)
	}
}

// takeAnswer never completes an answer of which a part was lost.
func (b *Bus) takeAnswer(from NodeID, part store.Record) {
	b.peers.mu.Lock()
	q := b.peers.questions[part.Numbers[1]]
	b.peers.mu.Unlock()
	if q == nil {
		return
	}
	answer, awaited := q.awaited[from]
	if !awaited {
		return
	}
	answer = append(answer, part.Body...)
	if q.awaited[from] = answer; uint64(len(answer)) != part.Numbers[2] {
		return
	}
	if q.Each != nil {
		q.Each(from, q.silent[from], answer)
	}
	b.stopAwaiting(q, from)
}

// stopAwaiting notes that a node has answered or need not.
func (b *Bus) stopAwaiting(q *asked, node NodeID) {
	name, open := q.silent[node]
	if !open {
		return
	}
	// An earlier run of a node that has restarted is not missing.
	maps.DeleteFunc(q.silent, func(id NodeID, other string) bool {
		if other == name {
			delete(q.awaited, id)
		}
		return other == name
	})
	if len(q.awaited) == 0 {
		b.finishQuestion(q)
	}
}

func (b *Bus) finishQuestion(q *asked) {
	t := &b.peers
	t.mu.Lock()
	open := t.questions[q.number] != nil
	delete(t.questions, q.number)
	for id := range q.silent {
		if p := t.nodes[id]; p != nil && open && q.Topic == "" {
			p.unsynced = true
		}
	}
	if q.timer != nil {
		q.timer.Stop()
	}
	t.mu.Unlock()
	if open {
		q.Done(slices.Compact(slices.Sorted(maps.Values(q.silent))))
	}
}
