package admin

import (
	"net/http"
	"strconv"

	"github.com/roomcast/roomcast/internal/control"
	"github.com/roomcast/roomcast/internal/history"
	"github.com/roomcast/roomcast/internal/jsontext"
	"github.com/roomcast/roomcast/rooms"
)

const (
	// envelopeBytes is what a body may hold beside its data.
	envelopeBytes = 8 << 10
	maxBatch      = 1000
	// maxBatchBytes fits a full batch of the largest messages that the default settings allow.
	maxBatchBytes = 64 << 20
)

var (
	messageFields = []string{"data", "encoding", "slot", "key", "volatile", "user", "confirm_ms"}
	batchedFields = append([]string{"room"}, messageFields...)
)

func publicationOf(o *object, room string) rooms.Publication {
	data, binary := o.payload()
	return rooms.Publication{Room: room, Data: data, Binary: binary, Slot: slotOf(o), Key: o.text("key"), Volatile: o.flag("volatile"), User: o.text("user"), ConfirmWithin: o.milliseconds("confirm_ms")}
}

// receipt is empty for a message that was sent without being stored.
type receipt struct {
	Cursor  string     `json:"cursor,omitempty"`
	Code    rooms.Code `json:"code,omitempty"`
	Message string     `json:"message,omitempty"`
}

func (a *api) publish(c *call) (any, error) {
	body := c.body(a.messageBytes(), messageFields...)
	publication := publicationOf(body, c.room)
	if body.err != nil {
		return nil, body.err
	}
	cursor, err := a.Hub.Publish(c.workContext(), publication)
	return receipt{Cursor: cursor}, err
}

// publishBatch publishes nothing if the batch is malformed. If a well-formed message is
// refused, because of its room's name or its size, the others are still published.
func (a *api) publishBatch(c *call) (any, error) {
	batch, err := parseBatch(c.body(max(maxBatchBytes, a.messageBytes()), "messages"))
	if err != nil {
		return nil, err
	}
	return receiptsOf(a.Hub.PublishAll(c.workContext(), batch)), nil
}

func receiptsOf(results []rooms.Result) map[string][]receipt {
	receipts := make([]receipt, len(results))
	for i, result := range results {
		if receipts[i].Cursor = result.Cursor; result.Err != nil {
			e := rooms.AsError(result.Err)
			receipts[i] = receipt{Code: e.Code, Message: e.Message}
		}
	}
	return map[string][]receipt{"results": receipts}
}

func parseBatch(body *object) ([]rooms.Publication, error) {
	items := body.list("messages")
	if body.err != nil {
		return nil, body.err
	}
	if len(items) > maxBatch {
		return nil, rooms.TooLarge.Errorf(`"messages" may have at most %d items`, maxBatch)
	}
	batch := make([]rooms.Publication, len(items))
	for i, text := range items {
		item := parseObject(text, "messages["+strconv.Itoa(i)+"].", batchedFields)
		if batch[i] = publicationOf(item, item.text("room")); item.err != nil {
			return nil, item.err
		}
	}
	return batch, nil
}

func (a *api) sendDirect(c *call) (any, error) {
	body := c.body(a.messageBytes(), "data", "encoding")
	data, binary := body.payload()
	if body.err != nil {
		return nil, body.err
	}
	return outcomeOf((*control.Control)(a.Hub).SendDirectData(c.workContext(), c.user, data, binary))
}

func (a *api) purge(c *call) (any, error) {
	return struct{}{}, a.Hub.Purge(c.workContext(), c.room)
}

func (a *api) history(c *call) (any, error) {
	query := rooms.HistoryQuery{Room: c.room, Before: c.query.Get("before"), After: c.query.Get("after"), Limit: c.limit}
	page, err := a.Hub.History(c.workContext(), query)
	return historyPage(page), err
}

// historyPage is put together by hand, because encoding/json would rewrite the data.
type historyPage rooms.HistoryPage

func (page historyPage) respond(w http.ResponseWriter) {
	send(w, http.StatusOK, jsonType, append(history.AddPage(jsontext.Begin(nil), history.Page(page)).End(), '\n'))
}
