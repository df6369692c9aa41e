package stage

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
)

// PublishToEach sends data, which is JSON, to up to 1,000 rooms in one batch, and returns the cursors.
func (a *Admin) PublishToEach(ctx context.Context, rooms []string, data json.RawMessage) (cursors []string, err error) {
	messages := make([]map[string]any, len(rooms))
	for i, room := range rooms {
		messages[i] = map[string]any{"room": room, "data": data}
	}
	body, err := json.Marshal(map[string]any{"messages": messages})
	if err == nil {
		body, err = fetch(ctx, nil, http.MethodPost, a.url+"/api/v1/messages", a.key, body)
	}
	var answer struct {
		Results []struct{ Cursor, Message string }
	}
	if err == nil {
		err = json.Unmarshal(body, &answer)
	}
	for _, result := range answer.Results {
		if cursors = append(cursors, result.Cursor); result.Message != "" {
			return nil, fmt.Errorf("a message of a batch was refused: %s", result.Message)
		}
	}
	return cursors, err
}
