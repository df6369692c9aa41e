package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// This file has what TestMembersEndUpWithTheModel does to its rooms.

// modelWriter is a user on one node.
type modelWriter struct {
	node *Node
	user string
}

// modelWrite is one step's choices.
type modelWrite struct {
	*modelRun
	modelWriter
	room *modelRoom
	slot string
	// data is JSON that no other step has, and fields is how it is sent.
	data   string
	fields Fields
}

func (r *modelRun) write() {
	w := modelWrite{
		modelRun: r, modelWriter: modelWriter{pick(r, r.nodes), pick(r, []string{"ada", "bob", "eve"})},
		room: pick(r, r.rooms), slot: pick(r, []string{"x", "y", "z"}), data: strconv.Itoa(r.step), fields: Fields{},
	}
	if r.random.IntN(4) == 0 {
		w.data, w.fields["encoding"] = strconv.Quote(base64.StdEncoding.EncodeToString([]byte("\xff\n"+w.data))), "base64"
	}
	w.fields["data"] = json.RawMessage(w.data)
	switch action := r.random.IntN(100); {
	case action < 42 || action < 76 && len(w.room.messages) == 0:
		w.room.add(modelMessage{w.send("publish", nil), w.user, w.data})
	case action < 62:
		m := &w.room.messages[r.random.IntN(len(w.room.messages))]
		w.user = m.user
		w.send("edit", Fields{"target": m.cursor})
		r.obsolete[m.data], m.data = r.step, w.data
	case action < 68:
		w.delete(pick(r, w.room.messages))
	case action < 74:
		target := pick(r, w.room.messages)
		w.raceAnEdit(target, func() { w.delete(target) })
	case action < 76:
		w.raceAnEdit(pick(r, w.room.messages), w.purge)
	case action < 80:
		w.eraseWhileTheUserPublishes()
	case action < 82:
		w.fields = Fields{"data": nil}
		w.send("publish", Fields{"slot": w.slot})
		delete(w.room.slots, w.slot)
	case action < 87:
		w.setASlotTwiceAtOnce()
	default:
		w.send("publish", Fields{"slot": w.slot})
		w.room.slots[w.slot] = modelMessage{user: w.user, data: w.data}
	}
}

func (w modelWrite) client() *Client {
	if w.writers[w.modelWriter] == nil {
		w.writers[w.modelWriter] = w.node.Connect(w.user)
	}
	return w.writers[w.modelWriter]
}

// send makes a request that must succeed, as the user or as the backend, and returns its cursor.
func (w modelWrite) send(op string, more Fields) string {
	request := maps.Clone(w.fields)
	if w.random.IntN(2) == 0 {
		maps.Copy(request, more)
		request["room"] = w.room.name
		return w.client().OK(op, request).Cursor
	}
	var receipt struct{ Cursor string }
	switch path := "/rooms/" + w.room.name + "/messages"; op {
	case "edit":
		w.node.API(http.MethodPut, fmt.Sprint(path, "/", more["target"]), asJSON(request), &receipt)
	case "delete":
		w.node.API(http.MethodDelete, fmt.Sprint(path, "/", more["target"]), "", &receipt)
	default:
		maps.Copy(request, more)
		request["user"] = w.user
		w.node.API(http.MethodPost, path, asJSON(request), &receipt)
	}
	return receipt.Cursor
}

func (w modelWrite) delete(target modelMessage) {
	w.user = target.user
	w.send("delete", Fields{"target": target.cursor})
	w.remove(w.room, func(m modelMessage) bool { return m == target })
}

func (w modelWrite) purge() {
	w.node.API(http.MethodDelete, "/rooms/"+w.room.name+"/messages", "", nil)
	w.remove(w.room, func(modelMessage) bool { return true })
}

// during has the backend make a call through any node while something else happens.
func (w modelWrite) during(method, path, body string, other func()) (response Response) {
	var err error
	var rival sync.WaitGroup
	n := pick(w.modelRun, w.nodes)
	rival.Go(func() { response, err = n.Try(method, "/api/v1"+path, body) })
	defer rival.Wait() // also if other fails the test
	other()
	rival.Wait()
	testkit.Check(w.t, err)
	return response
}

// raceAnEdit needs removal to take the target away, whichever of the two comes first.
func (w modelWrite) raceAnEdit(target modelMessage, removal func()) {
	w.obsolete[w.data] = w.step
	response := w.during(http.MethodPut, messagePath(w.room.name, target.cursor), asJSON(w.fields), removal)
	if response.Status != http.StatusOK && response.Status != http.StatusNotFound {
		w.t.Fatalf("step %d: the edit got %d %s", w.step, response.Status, response.Body)
	}
}

// setASlotTwiceAtOnce lets either value win. The comparisons then require it everywhere.
func (w modelWrite) setASlotTwiceAtOnce() {
	rival := modelMessage{user: "joe", data: "-" + strconv.Itoa(w.step)}
	body := fmt.Sprintf(`{"user":%q,"slot":%q,"data":%s}`, rival.user, w.slot, rival.data)
	response := w.during(http.MethodPost, "/rooms/"+w.room.name+"/messages", body, func() { w.send("publish", Fields{"slot": w.slot}) })
	equal(w.t, "the rival's status", response.Status, http.StatusOK)
	if w.room.slots[w.slot] = rival; listSlots(w.node, w.room.name)[w.slot] != rival.data {
		w.room.slots[w.slot] = modelMessage{user: w.user, data: w.data}
	}
}

// eraseWhileTheUserPublishes lets the erase take any number of the first new messages. It
// publishes only as many as the room has space for, since otherwise their order would decide what is pushed out.
func (w modelWrite) eraseWhileTheUserPublishes() {
	var published []modelMessage
	response := w.during(http.MethodDelete, "/users/"+w.user+"/messages", "", func() {
		for i := range modelSize - len(w.room.messages) {
			data := fmt.Sprintf("%d.%d", w.step, i+1)
			published = append(published, modelMessage{w.client().Publish(w.room.name, json.RawMessage(data)), w.user, data})
		}
	})
	stored := currentMessages(w.node, w.room.name)
	taken := 0
	for taken < len(published) && !slices.ContainsFunc(stored, func(m changeFrame) bool { return m.Cursor == published[taken].cursor }) {
		taken++
	}
	w.room.messages = append(w.room.messages, published[:taken]...)
	erased := 0
	for _, room := range w.rooms {
		erased += w.remove(room, func(m modelMessage) bool { return m.user == w.user })
	}
	w.room.messages = append(w.room.messages, published[taken:]...)
	equal(w.t, fmt.Sprint("the erase of step ", w.step), strings.TrimSpace(string(response.Body)), fmt.Sprintf(`{"messages":%d}`, erased))
}
