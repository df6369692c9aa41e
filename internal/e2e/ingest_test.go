package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

const ingestSubject = "roomcast.publish"

func oneMessage(room string, data any) []byte {
	return []byte(asJSON(Fields{"messages": []Fields{{"room": room, "data": data}}}))
}

func requestBatch(t *testing.T, conn *nats.Conn, body string) (answer batchAnswer) {
	t.Helper()
	reply, err := conn.Request(ingestSubject, []byte(body), testkit.Patience)
	testkit.Check(t, err)
	testkit.Check(t, json.Unmarshal(reply.Data, &answer))
	return answer
}

// ingestReader waits until one of some running nodes reads the subject, and returns it and the others.
func ingestReader(t *testing.T, nodes []*Node) (reader *Node, others []*Node) {
	t.Helper()
	testkit.Eventually(t, "one node to read the subject", func() bool {
		others = nil
		for _, n := range nodes {
			if n.Metric("roomcast_ingest_reading") == 1 {
				reader = n
			} else {
				others = append(others, n)
			}
		}
		return len(others) == len(nodes)-1
	})
	return reader, others
}

func TestIngestPublishesOnceAndInEachSendersOrder(t *testing.T) {
	t.Parallel()
	in, server := startInbox(t, onlyUnconfirmed, "--nats-ingest", rules(t, liveRooms)), NewNATS(t).Start()
	nodes := StartOn(t, server, 3, in.flags...)
	const count = 300
	rooms := []string{"a", "b", "live"}
	var members []*Client
	var senders []*nats.Conn
	for i, room := range rooms {
		members, senders = append(members, nodes[i].Connect("ada")), append(senders, dialNATS(t, server))
		members[i].Join(room)
	}
	for number := 1; number <= count; number++ {
		for i, conn := range senders {
			testkit.Check(t, conn.Publish(ingestSubject, oneMessage(rooms[i], number)))
		}
		if number == count/2 {
			testkit.Check(t, senders[0].Publish(ingestSubject, []byte("not JSON")))
		}
	}
	for _, member := range members {
		member.ExpectData(numbers(1, count)...)
	}

	conn := senders[0]
	answer := requestBatch(t, conn, "\uFEFF"+`{"messages":[{"room":"","data":1},{"room":"a","data":"AAE=","encoding":"base64","confirm_ms":1000}]}`)
	push := members[0].Expect("message")
	equal(t, "results", answer.Results, []struct{ Cursor, Code string }{{"", "bad_request"}, {push.Cursor, ""}})
	contains(t, push.Text, `"confirm":true`, `"encoding":"base64"`)
	in.expect(`message.unconfirmed a"AAE="`)
	var state json.RawMessage
	requestBatch(t, conn, `{"messages":[{"room":"a","slot":"price","data":7}]}`)
	nodes[1].API(http.MethodGet, "/rooms/a/state", "", &state)
	contains(t, string(state), `"slot":"price"`, `"data":7`)
	for body, cause := range map[string]string{"": "is missing", "[]": "JSON object", `{"messages":[{"room":"a","data":1},{"rom":"a"}]}`: "messages[1].rom"} {
		answer = requestBatch(t, conn, body)
		equal(t, "the code", answer.Code, "bad_request")
		contains(t, answer.Detail, cause)
	}
	reader, _ := ingestReader(t, nodes)
	reader.AwaitMetric(`roomcast_ingest_bodies_total{result="invalid"}`, 4)
	reader.AwaitMetric(`roomcast_ingest_bodies_total{result="accepted"}`, 3*count+2)
	reader.AwaitMetric("roomcast_ingest_refused_messages_total", 1)
	reader.AwaitMetric("roomcast_ingest_queue_bytes", 0)
	reader.AwaitLog("the body is not JSON")
	for _, member := range members {
		member.ExpectNothing()
	}
}

// ingestFault happens to the node that reads the subject. progress waits for some more answers.
// freeze stops that node, and so lets the one batch that it had begun be finished out of order.
type ingestFault func(reader *Node, progress, freeze func())

// sendThrough keeps two senders busy while something happens to the node that reads the subject.
// One publishes and forgets. The other makes requests, and retries each under its key.
func sendThrough(t *testing.T, server *NATS, nodes []*Node, name string, fault ingestFault) (lost int) {
	reader, others := ingestReader(t, nodes)
	plain, careful := others[0].Connect("plain"), others[0].Connect("careful")
	plain.Join(name + ":plain")
	careful.Join(name + ":careful")
	var senders sync.WaitGroup
	var stop atomic.Bool
	var sent, answered atomic.Int64
	defer senders.Wait()
	defer stop.Store(true)
	forgetful, asking := dialNATS(t, server), dialNATS(t, server)
	senders.Go(func() {
		for ; !stop.Load(); time.Sleep(time.Millisecond) {
			_ = forgetful.Publish(ingestSubject, oneMessage(name+":plain", sent.Add(1))) // a failure is a loss
		}
	})
	senders.Go(func() {
		for retrying := false; (!stop.Load() || retrying) && !t.Failed(); time.Sleep(5 * time.Millisecond) {
			next := answered.Load() + 1
			reply, err := asking.Request(ingestSubject, fmt.Appendf(nil, `{"messages":[{"room":"%s:careful","data":%d,"key":"%[2]d"}]}`, name, next), time.Second)
			if retrying = err != nil || !strings.Contains(string(reply.Data), "cursor"); !retrying {
				answered.Store(next)
			}
		}
	})
	progress := func() {
		goal := answered.Load() + 20
		testkit.Eventually(t, "requests to be answered", func() bool { return answered.Load() >= goal })
	}
	progress()
	sentBeforeFreeze := 0
	fault(reader, progress, func() {
		reader.Freeze()
		sentBeforeFreeze = int(sent.Load())
	})
	progress()
	stop.Store(true)
	senders.Wait()

	careful.ExpectData(numbers(1, int(answered.Load()))...)
	requestBatch(t, forgetful, string(oneMessage(name+":plain", sent.Add(1))))
	got := 0
	for last, complete := 0, 0; last < int(sent.Load()); got++ { // all up to complete have come
		number, _ := strconv.Atoi(string(plain.Expect("message").Data))
		next := number == complete+1
		if begun := next && number <= sentBeforeFreeze; number <= last && !begun {
			t.Fatalf("%s: %d came after %d", name, number, last)
		}
		if last = max(last, number); next {
			complete = number
		}
	}
	careful.ExpectNothing()
	plain.ExpectNothing()
	t.Logf("%s: %d requests, and %d of %d plain messages", name, answered.Load(), got, sent.Load())
	return int(sent.Load()) - got
}

func TestIngestGoesOnWhenItsGatewayStopsOrDies(t *testing.T) {
	t.Parallel()
	server := NewNATS(t).Start()
	nodes := StartOn(t, server, 3, "--nats-ingest")
	lost := sendThrough(t, server, nodes, "stop", func(reader *Node, _, _ func()) {
		reader.Stop()
		reader.Start()
	})
	equal(t, "plain messages lost in a shutdown", lost, 0)
	sendThrough(t, server, nodes, "kill", func(reader *Node, _, _ func()) { reader.Kill() })
}

func TestAFrozenGatewayLosesTheSubjectAndPublishesNothingTwice(t *testing.T) {
	testkit.Long(t)
	t.Parallel()
	server := NewNATS(t).Start()
	nodes := StartOn(t, server, 3, "--nats-ingest")
	sendThrough(t, server, nodes, "freeze", func(reader *Node, progress, freeze func()) {
		freeze()
		ingestReader(t, slices.DeleteFunc(slices.Clone(nodes), func(n *Node) bool { return n == reader }))
		progress()
		reader.Signal(syscall.SIGCONT)
		reader.AwaitMetric("roomcast_ingest_reading", 0)
	})
}

func TestIngestHoldsABoundedQueue(t *testing.T) {
	testkit.Long(t)
	t.Parallel()
	server := NewNATS(t).Start()
	n, conn := StartOn(t, server, 1, "--nats-ingest")[0], dialNATS(t, server)
	// The stream refuses every renewal, so the lease runs out and bodies wait.
	js, err := conn.JetStream()
	testkit.Check(t, err)
	lease, err := js.StreamInfo("roomcast_ingest")
	testkit.Check(t, err)
	lease.Config.MaxMsgSize = 1
	_, err = js.UpdateStream(&lease.Config)
	testkit.Check(t, err)
	testkit.Eventually(t, "bodies to wait", func() bool {
		_, err := conn.Request(ingestSubject, oneMessage("r", 0), 200*time.Millisecond)
		return err != nil && n.Metric("roomcast_ingest_queue_bytes") > 0
	})
	body := string(oneMessage("r", 1)) + strings.Repeat(" ", 1<<19)
	testkit.Eventually(t, "the queue to fill", func() bool {
		for range 16 {
			testkit.Check(t, conn.Publish(ingestSubject, []byte(body)))
		}
		return n.Metric(`roomcast_ingest_bodies_total{result="dropped"}`) > 0
	})
	equal(t, "the answer", requestBatch(t, conn, body).Code, "unavailable")
	if queued := n.Metric("roomcast_ingest_queue_bytes"); queued > 65<<20 {
		t.Fatalf("%v bytes wait", queued)
	}
	lease.Config.MaxMsgSize = -1
	_, err = js.UpdateStream(&lease.Config)
	testkit.Check(t, err)
	n.AwaitMetric("roomcast_ingest_queue_bytes", 0)
	equal(t, "results", len(requestBatch(t, conn, body).Results), 1)
}

func TestIngestSaysWhatItLacks(t *testing.T) {
	t.Parallel()
	for cause, flags := range map[string][]string{
		"--nats-url":                       nil,
		"subscription to roomcast.publish": {"--nats-url", natsLimits{user: `permissions: {subscribe: {deny: "roomcast.publish"}}`}.start(t).URL()},
		"roomcast_ingest":                  {"--nats-url", natsLimits{accountJetStream: "max_streams: 1"}.start(t).URL()},
	} {
		n := New(t, append(flags, "--nats-ingest", "--history-size=0")...)
		n.Launch()
		if n.Wait() == 0 {
			t.Fatal("the gateway exited with 0")
		}
		contains(t, n.Log(), "--nats-ingest", cause)
	}
}
