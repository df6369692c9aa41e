package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

const slotRules = `
[[rooms]]
match = "own*"
slots = "own"
[[rooms]]
match = "brief*"
slots = "any"
state-ttl = "2s"
[[rooms]]
match = "live*"
slots = "any"
history = false
[[rooms]]
match = "any*"
slots = " Any "
`

// slotValue is a push about a slot, or an item of the list of them.
type slotValue struct {
	Op, Room, Slot, User, Encoding string
	Data                           json.RawMessage
	TS                             int64
}

func slotIn(t *testing.T, text string) (v slotValue) {
	t.Helper()
	testkit.Check(t, json.Unmarshal([]byte(text), &v))
	return v
}

// slotView is the data of each slot, as a member knows it.
type slotView map[string]string

func (view slotView) apply(v slotValue) {
	if view[v.Slot] = string(v.Data); string(v.Data) == "null" {
		delete(view, v.Slot)
	}
}

// joinState returns the values that come before "synced".
func joinState(t *testing.T, c *Client, room string) slotView {
	t.Helper()
	c.Join(room, Fields{"state": true})
	view := slotView{}
	for f := c.Next(); f.Op != "synced"; f = c.Next() {
		equal(t, "the push before synced", f.Op, "state")
		view.apply(slotIn(t, f.Text))
	}
	return view
}

// await applies a member's pushes until its view is as wanted, and requires it to stay so.
func (view slotView) await(t *testing.T, c *Client, want slotView) {
	t.Helper()
	for !maps.Equal(view, want) {
		view.apply(slotIn(t, c.Await("state").Text))
	}
	for _, f := range c.Rest() {
		if f.Op == "state" {
			view.apply(slotIn(t, f.Text))
		}
	}
	equal(t, "the member's state", view, want)
}

func expectSlot(t *testing.T, c *Client, slot, data string) slotValue {
	t.Helper()
	v := slotIn(t, c.Expect("state").Text)
	equal(t, "the slot and its data", v.Slot+" "+string(v.Data), slot+" "+data)
	return v
}

func slotBody(room, slot, data string) string {
	return fmt.Sprintf(`{"room":%q,"slot":%q,"data":%s}`, room, slot, data)
}

// sendSlots publishes batches, and returns the code of each result.
func sendSlots(n *Node, bodies ...string) (codes []string) {
	for len(bodies) > 0 {
		var answer struct{ Results []struct{ Code string } }
		count := min(len(bodies), 1000)
		n.API(http.MethodPost, "/messages", `{"messages":[`+strings.Join(bodies[:count], ",")+`]}`, &answer)
		for _, r := range answer.Results {
			codes = append(codes, r.Code)
		}
		bodies = bodies[count:]
	}
	return codes
}

func setSlots(t *testing.T, n *Node, bodies ...string) {
	t.Helper()
	equal(t, "refusals", strings.Join(sendSlots(n, bodies...), ""), "")
}

func setSlot(t *testing.T, n *Node, room, slot, data string) {
	t.Helper()
	setSlots(t, n, slotBody(room, slot, data))
}

// manySlots sets the slots from first to last to the same data.
func manySlots(room string, first, last int, data string) (bodies []string) {
	for _, slot := range numbers(first, last) {
		bodies = append(bodies, slotBody(room, slot, data))
	}
	return bodies
}

func listSlots(n *Node, room string) slotView {
	view := slotView{}
	for after := ""; ; {
		var page struct {
			Items []slotValue
			Next  string
		}
		n.API(http.MethodGet, "/rooms/"+room+"/state?limit=1000&after="+url.QueryEscape(after), "", &page)
		for _, v := range page.Items {
			view[v.Slot] = string(v.Data)
		}
		if after = page.Next; after == "" {
			return view
		}
	}
}

func TestSlots(t *testing.T) {
	t.Parallel()
	nats := NewNATS(t).Start()
	nodes := StartOn(t, nats, 2, rules(t, slotRules), "--client-rate=0")
	here, there := nodes[0], nodes[1]

	t.Log("before any slot has been set")
	member, other := there.Connect("bob"), there.Connect("eve")
	equal(t, "the state of a new deployment", joinState(t, member, "any"), slotView{})
	equal(t, "its list", listSlots(here, "any"), slotView{})
	here.API(http.MethodDelete, "/rooms/elsewhere/messages", "", nil)
	equal(t, "streams", streamCount(t, nats), 17)
	other.Join("any")

	t.Log("setting and clearing")
	ada := here.Connect("ada")
	equal(t, "a slot's cursor", ada.OK("publish", Fields{"room": "any", "slot": "a.b *", "data": json.RawMessage(`{"n":1.50}`)}).Cursor, "")
	if v := expectSlot(t, member, "a.b *", `{"n":1.50}`); v.User != "ada" || v.Room != "any" || time.Since(time.UnixMilli(v.TS)) > time.Minute {
		t.Fatalf("got %+v", v)
	}
	here.API(http.MethodPost, "/rooms/any/messages", `{"slot":"bytes","data":"bnVsbA==","encoding":"base64"}`, nil) // spells null
	equal(t, "the encoding", expectSlot(t, member, "bytes", `"bnVsbA=="`).Encoding, "base64")
	setSlots(t, here, slotBody("any", "n", "1"), slotBody("any", "n", "2"), slotBody("any", "a.b *", "null"))
	expectSlot(t, member, "n", "1")
	expectSlot(t, member, "n", "2")
	expectSlot(t, member, "a.b *", "null")
	stored := slotView{"bytes": `"bnVsbA=="`, "n": "2"}
	equal(t, "the list", listSlots(there, "any"), stored)
	equal(t, "a joiner's state", joinState(t, ada, "any"), stored)
	equal(t, "the state on joining again", joinState(t, ada, "any"), stored)
	equal(t, "history", len(ada.OK("history", Fields{"room": "any"}).Messages), 0)
	other.ExpectNothing()
	ada.Join("any")

	t.Log("a retry puts no older value back")
	first := Fields{"room": "live", "slot": "n", "data": 1, "key": "first", "retry": true}
	ada.OK("publish", first)
	setSlot(t, there, "live", "n", "2")
	ada.OK("publish", first)
	equal(t, "a room without history", joinState(t, other, "live"), slotView{"n": "2"})

	t.Log("volatile values")
	ada.Send("publish", Fields{"room": "any", "slot": "n", "data": 3})
	ada.OK("publish", Fields{"room": "any", "slot": "n", "data": 4, "volatile": true})
	ada.OK("publish", Fields{"room": "any", "slot": "mouse", "data": 5, "volatile": true})
	expectSlot(t, member, "n", "3")
	expectSlot(t, member, "n", "4")
	expectSlot(t, member, "mouse", "5")
	stored["n"] = "3"
	equal(t, "a later member's state", joinState(t, there.Connect("joe"), "any"), stored)
	equal(t, "the list", listSlots(there, "any"), stored)
	ada.Expect("ok")
	ada.ExpectNothing() // it joined again without state

	t.Log("a purge")
	here.API(http.MethodDelete, "/rooms/any/messages", "", nil)
	// Slots and messages are in different streams, so the two parts of a purge come in either order.
	for view, purged := (slotView{"bytes": "", "n": "", "mouse": ""}), false; len(view) > 0 || !purged; {
		if f := member.Next(); f.Op == "state" {
			view.apply(slotIn(t, f.Text))
		} else if f.Op == "purged" {
			purged = true
		}
	}
	slotView{}.await(t, member, slotView{})
	equal(t, "the list", listSlots(here, "any"), slotView{})
	equal(t, "another room", listSlots(here, "live"), slotView{"n": "2"})

	t.Log("erasing a user")
	ada.OK("publish", Fields{"room": "any", "slot": "hers", "data": 1})
	ada.OK("publish", Fields{"room": "live", "slot": "hers", "data": 1})
	setSlot(t, here, "any", "ada", "2")
	expectSlot(t, member, "hers", "1")
	expectSlot(t, member, "ada", "2")
	for _, slot := range []string{"hers", "ada", "mouse"} {
		ada.OK("publish", Fields{"room": "any", "slot": slot, "data": 3, "volatile": true})
		expectSlot(t, member, slot, "3")
	}
	other.OK("publish", Fields{"room": "any", "slot": "pen", "data": 4, "volatile": true})
	expectSlot(t, member, "pen", "4")
	here.API(http.MethodDelete, "/users/ada/messages", "", nil)
	slotView{"hers": "3", "ada": "3", "mouse": "3", "pen": "4"}.await(t, member, slotView{"ada": "2", "pen": "4"})
	equal(t, "the lists", fmt.Sprint(listSlots(here, "any"), listSlots(here, "live")), "map[ada:2] map[n:2]")

	t.Log("a join of many rooms")
	many := here.Connect("joe")
	many.Send("join", Fields{"rooms": []Fields{{"room": "any", "state": true}, {"room": "own"}, {"room": "live", "state": true}}})
	many.Expect("ok")
	var pushes []string
	for range 4 {
		v := slotIn(t, many.Next().Text)
		pushes = append(pushes, v.Room+" "+v.Op)
	}
	slices.SortStableFunc(pushes, func(a, b string) int { return int(a[0]) - int(b[0]) })
	equal(t, "the pushes", pushes, []string{"any state", "any synced", "live state", "live synced"})

	t.Log("rights and bad requests")
	contains(t, ada.Refused("forbidden", "publish", Fields{"room": "plain", "slot": "ada", "data": 1}).Message, "backend")
	ada.Refused("forbidden", "publish", Fields{"room": "plain", "slot": "ada", "data": 1, "volatile": true})
	ada.Refused("forbidden", "publish", Fields{"room": "own", "slot": "bob", "data": nil})
	ada.OK("publish", Fields{"room": "own", "slot": "ada", "data": 1})
	here.Connect("joe", Fields{"write": nil}).Refused("forbidden", "publish", Fields{"room": "own", "slot": "joe", "data": 1})
	for _, slot := range []any{"", "..", "a\nb", strings.Repeat("x", 201), 7} {
		contains(t, ada.Refused("bad_request", "publish", Fields{"room": "any", "slot": slot, "data": 1}).Message, "slot")
	}
	ada.Refused("bad_request", "publish", Fields{"room": "any", "slot": "n"})
	response, err := here.Try(http.MethodPost, "/api/v1/rooms/any/messages", `{"slot":"","data":1}`)
	testkit.Check(t, err)
	equal(t, "the status for an empty slot name", response.Status, http.StatusBadRequest)

	t.Log("a joiner on another node has all that was acknowledged")
	for i := range 30 {
		room := fmt.Sprint("any", i%3)
		setSlot(t, here, room, "n", strconv.Itoa(i))
		member.OK("leave", Fields{"room": room})
		equal(t, "the state", joinState(t, member, room), slotView{"n": strconv.Itoa(i)})
		member.OK("leave", Fields{"room": room})
	}

	t.Log("expiry")
	view := joinState(t, member, "brief")
	set := time.Now()
	setSlot(t, here, "brief", "n", "1")
	view.apply(expectSlot(t, member, "n", "1"))
	view.await(t, member, slotView{})
	if lasted := time.Since(set); lasted < 2*time.Second-time.Millisecond {
		t.Fatalf("the value lasted for only %v", lasted)
	}
	equal(t, "the list", listSlots(here, "brief"), slotView{})
}

func streamCount(t *testing.T, nats *NATS) int {
	report, err := nats.Server().Jsz(nil)
	testkit.Check(t, err)
	return report.Streams
}

func TestSlotsAreLimitedAndNeverEvicted(t *testing.T) {
	t.Parallel()
	n := Start(t, "--history-size=0", "--state-max-bytes=1MiB")
	codes := sendSlots(n, manySlots("r", 1, 10_002, "1")...)
	equal(t, "refusals", strings.Join(codes[:10_000], "")+fmt.Sprint(codes[10_000:]), "[limit_reached limit_reached]")
	setSlots(t, n, slotBody("r", "1", "2"), slotBody("r", "2", "null"), slotBody("r", "new", "3"))

	large := padded(0, 0, 20_000)[0]
	codes = sendSlots(n, manySlots("large", 1, 60, large)...)
	fitted := len(listSlots(n, "large"))
	equal(t, "refusals", strings.Join(codes, ""), strings.Repeat("limit_reached", 60-fitted))
	if fitted < 15 || fitted > 30 {
		t.Fatalf("%d large values fitted beside the small ones", fitted)
	}
	setSlot(t, n, "large", "1", padded(0, 0, 30_000)[0])
	n.API(http.MethodDelete, "/rooms/large/messages", "", nil)
	setSlot(t, n, "other", "1", large)

	n.Kill()
	n.Start()
	crowd := connectMany(n, 3)
	for _, c := range crowd[1:] {
		c.Send("join", Fields{"room": "r", "state": true})
	}
	view := joinState(t, crowd[0], "r")
	equal(t, "values after a restart", fmt.Sprint(len(view), " ", view["1"], view["2"], view["new"]), "10000 23")
	for _, c := range crowd[1:] {
		c.Await("synced")
		equal(t, "another joiner's pushes", len(c.Rest()), 10_001)
	}
	equal(t, "reads for all joiners", n.Metric("roomcast_state_loads_total"), 1)
	equal(t, "the list", listSlots(n, "r"), view)
}

func TestAMemberThatIsBehindGetsTheNewestValues(t *testing.T) {
	eachModel(t, func(t *testing.T, modelFlag string) {
		n := Start(t, modelFlag, "--client-queue=256KiB", "--heartbeat=1m")
		stalled := testkit.DialWebSocket(t, n.Address, "/ws")
		stalled.Send(testkit.Text(`{"op":"hello","token":"`+Token("ada")+`"}`), testkit.Text(`{"op":"join","room":"r","state":true}`))
		contains(t, string(stalled.Read().Payload), `"op":"synced"`)

		// Rounds go on until the kernel's buffers are full, and for much more than the queue holds after that.
		const slots = 10
		want, round := slotView{}, 0
		publish := func() {
			round++
			data := padded(round, round, 30_000)[0]
			setSlots(t, n, manySlots("r", 1, slots, data)...)
			for _, slot := range numbers(1, slots) {
				want[slot] = data
			}
		}
		testkit.Eventually(t, "the member to stall", func() bool {
			publish()
			return round >= 20 && n.Metric("roomcast_buffered_bytes") > 0
		})
		for range 5 {
			publish()
		}
		if held := n.Metric("roomcast_buffered_bytes"); held > 64<<10 {
			t.Fatalf("%v bytes are queued for the member", held)
		}
		setSlot(t, n, "r", "1", "null")
		delete(want, "1")

		view, newest, pushes := slotView{}, map[string]int{}, 0
		for ; !maps.Equal(view, want); pushes++ {
			v := slotIn(t, string(stalled.Read().Payload))
			view.apply(v)
			number, err := strconv.Atoi(strings.Trim(string(v.Data), `".`))
			if err == nil && number <= newest[v.Slot] {
				t.Fatalf("slot %s went from %d to %d", v.Slot, newest[v.Slot], number)
			}
			newest[v.Slot] = number
		}
		if pushes > (round-4)*slots {
			t.Fatalf("got %d of %d values", pushes, round*slots)
		}
		setSlot(t, n, "r", "last", "1")
		contains(t, string(stalled.Read().Payload), `"slot":"last"`)
	})
}
