package hub_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/hub"
	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/internal/testkit/gatewaytest"
	"github.com/roomcast/roomcast/internal/testkit/roomstest"
)

// The changes come from another node, since this one's publishers would wait for the loop.
func TestALoopThatDropsChangesEndsWithTheNewestValue(t *testing.T) {
	testkit.Long(t)
	url := gatewaytest.NewNATS(t).Start().URL()
	here, there := roomstest.StartOn(t, url, "here"), roomstest.StartOn(t, url, "there")
	m := here.Connect(0, "ada")
	m.Join(hub.Join{Room: "r", State: true})
	m.Expect(event.Synced)
	set := func(data string) error {
		_, err := hubOf(there).Publish(t.Context(), hub.Publication{Room: "r", Slot: "n", Data: []byte(data)})
		return err
	}
	testkit.Eventually(t, "the store", func() bool { return set("0") == nil })

	release, padding := here.Block(0), strings.Repeat(" ", 60_000)
	for i := 1; hubOf(here).Stats().FanOutBytes < 32<<20; i++ {
		testkit.Check(t, set(strconv.Itoa(i)+padding))
	}
	for i := range 20 {
		testkit.Check(t, set(strconv.Itoa(10_000+i)+padding))
	}
	_, err := hubOf(here).Slots(t.Context(), "r", "", 0) // which waits until this node has heard of all
	testkit.Check(t, err)
	release()
	for last := -1; last != 10_019; {
		value, err := strconv.Atoi(strings.TrimSpace(m.Expect(event.State).Data))
		if testkit.Check(t, err); value <= last || value >= 10_015 && value < 10_019 {
			t.Fatalf("got %d after %d", value, last)
		}
		last = value
	}
	m.ExpectNothing()
}
