package admin_test

import (
	"net/http"
	"testing"
)

func TestStoredRoomsAreListedWithTheirMembers(t *testing.T) {
	t.Parallel()
	a, b := startPair(t)
	a.expect("GET /rooms?stored=true", "", `{"items":[]}`)
	for _, room := range []string{"team:1", "team:2", "team:3", "lobby"} {
		a.Publish(room, "1")
	}
	a.Connect("ada").Join("team:2")
	ada := b.Connect("ada")
	for _, room := range []string{"team:2", "team:3", "team:11"} {
		ada.Join(room)
	}
	for _, g := range []gateway{a, b} {
		g.expect("GET /rooms?stored=true&prefix=team:", "", `{"items":[{"room":"team:1","connections":0,"users":0},`+
			`{"room":"team:2","connections":2,"users":1},{"room":"team:3","connections":1,"users":1}]}`)
		g.expectKeys("/rooms?limit=1&stored=True", "lobby", "team:1", "team:2", "team:3")
		g.expectKeys("/rooms?limit=1&stored=false", "team:11", "team:2", "team:3")
	}
	for _, value := range []string{"", "1", "yes"} {
		response, err := a.Try(http.MethodGet, "/api/v1/rooms?stored="+value, "")
		if err != nil || response.Status != http.StatusBadRequest {
			t.Errorf("stored=%s: got %d %s, %v", value, response.Status, response.Body, err)
		}
	}
}

func TestWithoutHistoryNoRoomIsStored(t *testing.T) {
	t.Parallel()
	g := start(t, "--history-size=0")
	g.Publish("lobby", "1")
	g.expect("GET /rooms?stored=true", "", `{"items":[]}`)
}
