package e2e

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/roomcast/roomcast/client"
)

// retentionLedger runs beside a [ledger], under its lock. A backend publishes numbered messages to a room that
// cannot keep them all. A Go client may then miss some, but never without a gap.
type retentionLedger struct {
	*ledger
	name      string
	published int

	due  int
	gap  bool // since the last message
	gaps int
}

// startRetention publishes messages of about size bytes.
func startRetention(l *ledger, c *client.Client, room string, size int) {
	rl, random := &retentionLedger{ledger: l, name: room}, l.random(400+size)
	l.watch(c, room, nil, rl.apply)
	l.audits = append(l.audits, rl.audit)
	var noise strings.Builder // or Raft would compress it
	for noise.Len() < size {
		noise.WriteString(rand.Text())
	}
	l.publishers.Go(func() {
		for ; l.publishing.Err() == nil; rl.published++ {
			l.write(random, http.MethodPost, "/rooms/"+room+"/messages", fmt.Sprintf(`{"data":"%d %s","key":"%[1]d"}`, rl.published, &noise))
			time.Sleep(100 * time.Millisecond)
		}
	})
}

func numberOf(data string) (number int) {
	_, _ = fmt.Sscanf(data, `"%d `, &number)
	return number
}

func (rl *retentionLedger) apply(e client.Event) {
	switch e.Kind {
	case client.KindGap:
		rl.gap = true
		rl.gaps++
	case client.KindMessage:
		number := numberOf(string(e.Data))
		if number < rl.due || number > rl.due && !rl.gap {
			rl.complain("%s: got %d at %s where %d was due; after a gap: %v", rl.name, number, e.Cursor, rl.due, rl.gap)
		}
		rl.due, rl.gap = number+1, false
	}
}

// audit requires that history is the newest messages, with no hole, and not all of them.
func (rl *retentionLedger) audit() {
	rl.t.Helper()
	rl.await("the member of "+rl.name+" to have the last message or a gap", func() bool { return rl.due == rl.published || rl.gap })
	stored := rl.storedMessages(rl.name)
	if len(stored) == 0 || len(stored) >= rl.published {
		rl.t.Fatalf("%s keeps %d of %d messages", rl.name, len(stored), rl.published)
	}
	for i, m := range stored {
		equal(rl.t, "a message in "+rl.name, numberOf(m.data), rl.published-len(stored)+i)
	}
	rl.t.Logf("%s: %d of %d messages kept, %d gaps", rl.name, len(stored), rl.published, rl.gaps)
}
