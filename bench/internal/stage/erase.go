package stage

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
)

// EraseUser deletes a user's messages, and returns how many there were.
func (a *Admin) EraseUser(ctx context.Context, user string) (int, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodDelete, a.url+"/api/v1/users/"+user+"/messages", nil)
	if err != nil {
		return 0, err
	}
	request.Header.Set("Authorization", "Bearer "+a.key)
	request.Close = true
	response, err := http.DefaultClient.Do(request) // the gateway ends the call after 90 s
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	var answer struct {
		Messages int
		Detail   string
	}
	if err = json.NewDecoder(response.Body).Decode(&answer); err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("erasing %s: %s: %s", user, response.Status, answer.Detail)
	}
	return answer.Messages, err
}

// Erasures returns how many texts the node has erased from its files, and how many wait for that.
func (a *Admin) Erasures(ctx context.Context) (erased, pending float64, err error) {
	if pending, err = a.metric(ctx, "roomcast_erasures_pending"); err == nil {
		erased, err = a.metric(ctx, `roomcast_erasures_total{result="erased"}`)
	}
	return erased, pending, err
}
