package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/roomcast/roomcast/bus"
	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

func TestTheLargestMessageHasItsWebhook(t *testing.T) {
	t.Parallel()
	in := startInbox(t, "--webhook-events=message.published", "--max-message=1MiB", "--client-queue=4MiB")
	// JSON encoders spell each of these characters in six bytes.
	user, room := strings.Repeat("<", 200), strings.Repeat(">", 200)
	data := `"` + strings.Repeat("&", 1<<20-300) + `"`
	c := Start(t, in.flags...).Connect(user)
	c.SendText(`{"op":"publish","id":99,"room":"` + room + `","data":` + data + `}`)
	if reply := c.Reply(99); reply.Op != "ok" {
		t.Fatal(reply)
	}
	in.expect("message.published " + user + room + data)
}

// A NATS that has lost its newest writes gives their numbers to later ones.
func TestBansHoldAfterTheStoreIsRewound(t *testing.T) {
	t.Parallel()
	nats, earlier := NewNATS(t).Start(), t.TempDir()
	n := StartOn(t, nats, 1, "--history-size=0")[0]
	nats.Stop()
	testkit.Check(t, os.CopyFS(earlier, os.DirFS(nats.Options.StoreDir)))
	ban := func(user string) {
		testkit.Eventually(t, "the ban of "+user, func() bool {
			response, err := n.Try(http.MethodPut, "/api/v1/users/"+user+"/ban", "")
			return err == nil && response.Status == http.StatusOK
		})
	}
	nats.Start()
	for _, user := range []string{"a", "b", "c"} {
		ban(user)
	}

	nats.Stop()
	nats.Options.StoreDir = earlier
	nats.Start()
	ban("mallory")
	n.Dial().Refused("forbidden", "hello", Fields{"token": Token("mallory")})
}

// After a cut, a replica that is behind goes on answering reads, and a deposed
// leader for a moment too. Here another stream plays both: it has nothing of the room.
func TestAStaleAnswerHidesNoMessage(t *testing.T) {
	t.Parallel()
	nats := NewNATS(t).Start()
	n := StartOn(t, nats, 1)[0]
	start := n.Publish("r", "0")
	n.Publish("r", "1")
	n.Publish("r", "2")
	for _, api := range []string{"$JS.API.DIRECT.GET.", "$JS.API.STREAM.MSG.GET."} {
		stream := func(offset int) string {
			return fmt.Sprintf("%sroomcast_history_%02d", api, (bus.Shard("r")+offset)%bus.Shards)
		}
		testkit.Check(t, nats.Server().GlobalAccount().AddWeightedMappings(stream(0), server.NewMapDest(stream(1), 40)))
	}
	for range 40 {
		c := n.Connect("ada")
		resume(t, c, "r", start, true)
		c.ExpectData("1", "2")
		c.OK("leave", Fields{"room": "r"}) // or the next would share this one's read
	}
}
