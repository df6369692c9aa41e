package admin

import (
	"bytes"

	"github.com/roomcast/roomcast/internal/ingest"
	"github.com/roomcast/roomcast/rooms"
)

// A batch that comes over NATS is read and answered as one in the REST API is.
func init() {
	ingest.Format.Parse = func(body []byte) ([]rooms.Publication, error) {
		return parseBatch(parseBody(bytes.TrimPrefix(body, []byte("\uFEFF")), []string{"messages"}))
	}
	ingest.Format.Results = func(results []rooms.Result) []byte { return encode(receiptsOf(results)) }
	ingest.Format.Problem = func(err error) []byte { return encode(problemOf(err)) }
}
