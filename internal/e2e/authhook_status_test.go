package e2e

import (
	"fmt"
	"net/http"
	"strconv"
	"testing"

	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

func TestAuthHookMayAnswerWithAnySuccessStatus(t *testing.T) {
	t.Parallel()
	url := startBackend(t, func(w http.ResponseWriter, _ *http.Request, c call) {
		status, _ := strconv.Atoi(c.Room)
		w.WriteHeader(status)
		fmt.Fprintf(w, `{"allow":%v}`, c.User == "ada")
	})
	n := Start(t, "--history-size=0", rules(t, askBackend), "--auth-hook-url", url, "--hook-secret", hookSecret)
	ada, bob := n.Connect("ada", noGrants), n.Connect("bob", noGrants)
	for _, room := range []string{"200", "201", "202"} {
		ada.Join(room)
		bob.Refused("forbidden", "join", Fields{"room": room})
	}
	ada.Refused("unavailable", "join", Fields{"room": "204"}) // which has no body to decide by
	ada.Refused("unavailable", "join", Fields{"room": "300"})
}
