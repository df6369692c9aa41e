package rooms_test

import (
	"fmt"
	"testing"

	"github.com/roomcast/roomcast/bus"
	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/internal/testkit/roomstest"
)

// The bus's own ways to read history know nothing of the hub's indexes.
func TestTheBusReadsWhatTheHubHasStoredAndPurged(t *testing.T) {
	n, ctx := roomstest.Start(t), roomstest.Context(t)
	data := func(messages []bus.Message) (all string) {
		for _, m := range messages {
			all += string(m.Data)
		}
		return all
	}
	n.Publish("r", "0")
	testkit.Check(t, n.Hub.Purge(ctx, "r"))
	for i := 1; i <= 5; i++ {
		n.Publish("r", fmt.Sprint(i))
	}
	newest, err := n.Bus.Excerpt(ctx, "r", bus.Query{Limit: 2, MaxBytes: 100})
	testkit.Check(t, err)
	testkit.Equal(t, "the newest", fmt.Sprint(data(newest.Messages), " ", newest.More), "45 true")
	oldest, err := n.Bus.Excerpt(ctx, "r", bus.Query{Forward: true, Limit: 9, MaxBytes: 100})
	testkit.Check(t, err)
	testkit.Equal(t, "all", fmt.Sprint(data(oldest.Messages), " ", oldest.More, oldest.Lost), "12345 false true")

	start, err := n.Bus.Rewind(ctx, "r", 3)
	testkit.Check(t, err)
	page, err := n.Bus.Read(ctx, "r", start.Seq, bus.Position{Epoch: start.Epoch, Seq: newest.Messages[0].Seq})
	testkit.Check(t, err)
	testkit.Equal(t, "a page", data(page.Messages), "34")
	testkit.Equal(t, "its bounds", []uint64{page.From, page.Through}, []uint64{start.Seq, newest.Messages[0].Seq})
}
