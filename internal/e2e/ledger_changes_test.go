package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/roomcast/roomcast/client"
	"github.com/roomcast/roomcast/internal/history"
)

// changesLedger runs beside a [ledger], under its lock. A backend publishes, edits, deletes, sets slots
// and erases users in one room, and a Go client keeps a view of that room from its events alone.
//
// An attempt that failed may still take effect later. So a message is edited only once and an erased
// user never writes again, which makes that harmless for all but a slot.
type changesLedger struct {
	*ledger
	name   string
	random *rand.Rand

	// What the backend was told. Every text and slot value is a number that is used once.
	messages []modelMessage
	slots    map[string]modelMessage
	edited   map[string]bool // by cursor
	late     map[string]bool // slot values of which an attempt failed
	erasures int

	// What the member has.
	room   *client.Room
	view   map[string]string // by cursor
	cursor string
	lowest map[string]int // by slot, the lowest value that would not be a step back
}

func startChanges(l *ledger, c *client.Client, number int) {
	cl := &changesLedger{
		ledger: l, name: fmt.Sprint("changes", number), random: l.random(300 + number),
		slots: map[string]modelMessage{}, edited: map[string]bool{}, late: map[string]bool{}, view: map[string]string{}, lowest: map[string]int{},
	}
	cl.room = l.watch(c, cl.name, &client.JoinOptions{State: true}, cl.apply)
	l.audits = append(l.audits, cl.audit)
	l.publishers.Go(func() {
		for step := 1; l.publishing.Err() == nil; step++ {
			cl.act(step)
			time.Sleep(time.Duration(cl.random.IntN(200)) * time.Millisecond)
		}
	})
}

func (cl *changesLedger) act(step int) {
	data, user, path := strconv.Itoa(step), "regular", "/rooms/"+cl.name+"/messages"
	guest := fmt.Sprint(cl.name, "-guest", cl.erasures)
	if cl.random.IntN(2) == 0 {
		user = guest
	}
	switch choice, target := cl.random.IntN(10), len(cl.messages)-1-cl.random.IntN(20); {
	case step%50 == 0:
		cl.write(cl.random, http.MethodDelete, "/users/"+guest+"/messages", "")
		cl.messages = slices.DeleteFunc(cl.messages, func(m modelMessage) bool { return m.user == guest })
		maps.DeleteFunc(cl.slots, func(_ string, m modelMessage) bool { return m.user == guest })
		cl.erasures++
	case choice < 3:
		slot := fmt.Sprint("slot", choice)
		_, retried := cl.write(cl.random, http.MethodPost, path, fmt.Sprintf(`{"data":%s,"user":%q,"slot":%q}`, data, user, slot))
		cl.locked(func() { cl.late[data] = retried })
		cl.slots[slot] = modelMessage{user: user, data: data}
	case choice < 5 && target >= 0 && !cl.edited[cl.messages[target].cursor]:
		m := &cl.messages[target]
		cl.write(cl.random, http.MethodPut, path+"/"+m.cursor, `{"data":`+data+`}`)
		m.data, cl.edited[m.cursor] = data, true
	case choice < 6 && target >= 0:
		answer, retried := cl.call(cl.random, http.MethodDelete, path+"/"+cl.messages[target].cursor, "")
		if answer.Status != http.StatusOK && (answer.Status != http.StatusNotFound || !retried) {
			cl.locked(func() {
				cl.complain("deleting %v in %s: %d %s", cl.messages[target], cl.name, answer.Status, answer.Body)
			})
		}
		cl.messages = slices.Delete(cl.messages, target, target+1)
	default:
		cursor, _ := cl.write(cl.random, http.MethodPost, path, fmt.Sprintf(`{"data":%s,"user":%q,"key":"%[1]s"}`, data, user))
		cl.messages = append(cl.messages, modelMessage{cursor, user, data})
	}
}

func (cl *changesLedger) apply(e client.Event) {
	if e.Cursor != "" && e.Kind != client.KindMark {
		if history.Seq(e.Cursor) <= history.Seq(cl.cursor) {
			cl.complain("%s: got %s %s after %s", cl.name, e.Kind, e.Cursor, cl.cursor)
		}
		cl.cursor = e.Cursor
	}
	switch _, has := cl.view[e.Target]; {
	case e.Kind == client.KindMessage:
		cl.view[e.Cursor] = string(e.Data)
	case e.Kind == client.KindEdited && has:
		cl.view[e.Target] = string(e.Data)
	case e.Kind == client.KindDeleted:
		delete(cl.view, e.Target)
	case e.Kind == client.KindGap:
		cl.complain("%s: a gap after %s, although history holds everything", cl.name, cl.cursor)
	case e.Kind == client.KindState && string(e.Data) == "null":
		cl.lowest[e.Slot]++
	case e.Kind == client.KindState:
		value, _ := strconv.Atoi(string(e.Data))
		if late, answered := cl.late[string(e.Data)]; value < cl.lowest[e.Slot] && answered && !late {
			cl.complain("%s: %s went back to %d", cl.name, e.Slot, value)
		}
		cl.lowest[e.Slot] = value
	}
}

func (cl *changesLedger) audit() {
	cl.t.Helper()
	equal(cl.t, "the history of "+cl.name, cl.storedMessages(cl.name), cl.messages)
	want := map[string]string{}
	for _, m := range cl.messages {
		want[m.cursor] = m.data
	}
	cl.await("the member of "+cl.name+" to have its messages as they are now", func() bool { return maps.Equal(cl.view, want) })

	var stored struct{ Items []slotValue }
	answer, _ := cl.call(cl.random, http.MethodGet, "/rooms/"+cl.name+"/state", "")
	_ = json.Unmarshal(answer.Body, &stored)
	values := map[string]string{}
	for _, v := range stored.Items {
		if values[v.Slot] = string(v.Data); values[v.Slot] != cl.slots[v.Slot].data && !cl.late[values[v.Slot]] {
			cl.t.Errorf("%s: %s is %s, want %q", cl.name, v.Slot, v.Data, cl.slots[v.Slot].data)
		}
	}
	for slot, m := range cl.slots {
		if values[slot] == "" {
			cl.t.Errorf("%s: %s is empty, want %s", cl.name, slot, m.data)
		}
	}
	cl.await("the member of "+cl.name+" to have its slots", func() bool {
		return maps.EqualFunc(cl.room.State(), values, func(e client.Event, value string) bool { return string(e.Data) == value })
	})
	cl.t.Logf("%s: %d messages left after %d edits and %d erasures", cl.name, len(cl.messages), len(cl.edited), cl.erasures)
}

// storedMessages reads a room's whole history, oldest first.
func (l *ledger) storedMessages(room string) (messages []modelMessage) {
	l.t.Helper()
	for before, more := "", true; more; {
		var page struct {
			Messages []changeFrame
			More     bool
		}
		answer, _ := l.call(l.random(0), http.MethodGet, "/rooms/"+room+"/messages?limit=1000"+before, "")
		if equal(l.t, "reading "+room, answer.Status, http.StatusOK); json.Unmarshal(answer.Body, &page) != nil {
			l.t.Fatalf("reading %s: %.200s", room, answer.Body)
		}
		for _, m := range slices.Backward(page.Messages) {
			messages, before = append(messages, modelMessage{m.Cursor, m.User, string(m.Data)}), "&before="+m.Cursor
		}
		more = page.More
	}
	slices.Reverse(messages)
	return messages
}
