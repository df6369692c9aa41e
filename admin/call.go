package admin

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/roomcast/roomcast/internal/names"
	"github.com/roomcast/roomcast/rooms"
)

// call is one request to a route.
type call struct {
	w http.ResponseWriter
	r *http.Request
	// key is the position of the caller's admin key, which stands for it in the log.
	key int

	// These are the path's parameters, decoded and checked. Those that the route lacks are empty.
	room, user, id, node, cursor string

	query url.Values
	// limit is zero if the query has none.
	limit int

	timeout time.Duration
	cancel  context.CancelFunc
}

func (c *call) parse(takes []string) error {
	params := chi.RouteContext(c.r.Context()).URLParams
	for i, key := range params.Keys {
		value, err := url.PathUnescape(params.Values[i])
		if err == nil {
			err = c.setParameter(key, value)
		}
		if err != nil {
			return rooms.BadRequest.Errorf("%q in the path: %s", key, err)
		}
	}
	if c.r.URL.RawQuery == "" {
		return nil
	}
	return c.parseQuery(takes)
}

// setParameter refuses an empty name, which would turn a ban from a room into a ban from the
// whole gateway, or a request for one connection into a request for all.
func (c *call) setParameter(key, value string) error {
	switch key {
	case "room":
		c.room = value
		return names.CheckRoom(value)
	case "user":
		c.user = value
		return names.CheckUser(value)
	case "id":
		c.id = value
	case "cursor":
		c.cursor = value
	case "name":
		c.node = value
	}
	if value == "" || len(value) > names.MaxSize {
		return errors.New("it is empty or too long")
	}
	return nil
}

// parseQuery refuses what it does not know, because a misspelt "revoke" or
// "user" would otherwise succeed at something else.
func (c *call) parseQuery(takes []string) error {
	query, err := url.ParseQuery(c.r.URL.RawQuery)
	if err != nil {
		return rooms.BadRequest.Errorf("the query cannot be read: %s", err)
	}
	for name, values := range query {
		switch {
		case !slices.Contains(takes, name):
			return rooms.BadRequest.Errorf("unknown query parameter %.40q; %s", name, known(takes))
		case len(values) > 1:
			return rooms.BadRequest.Errorf("%q is given more than once", name)
		case values[0] == "" && slices.Contains([]string{"user", "room", "node"}, name):
			// If a script's variable is unset, an empty filter must not match everybody.
			return rooms.BadRequest.Errorf("%q is empty; leave it out to list all", name)
		case len(values[0]) > maxParameter:
			return rooms.BadRequest.Errorf("%q has at most %d bytes", name, maxParameter)
		}
	}
	if limit := query.Get("limit"); limit != "" {
		if c.limit, err = strconv.Atoi(limit); err != nil || c.limit < 1 {
			return rooms.BadRequest.Errorf(`"limit" must be a whole number, 1 or more`)
		}
	}
	c.query = query
	return nil
}

// flag reads a query parameter that is false if it is left out.
func (c *call) flag(name string) (bool, error) {
	value := strings.ToLower(c.query.Get(name))
	if c.query.Has(name) && value != "true" && value != "false" {
		return false, rooms.BadRequest.Errorf("%q must be true or false", name)
	}
	return value == "true", nil
}

// maxParameter fits the longest "after", which is that of the bans.
const maxParameter = 1024

func known(fields []string) string {
	if len(fields) == 0 {
		return "this route takes none"
	}
	return `known are "` + strings.Join(fields, `", "`) + `"`
}

// workContext returns the context for the call's work, and starts its timeout. A route calls
// it once, after reading its body.
func (c *call) workContext() (ctx context.Context) {
	ctx, c.cancel = context.WithTimeout(c.r.Context(), c.timeout)
	return ctx
}

// detachedContext is workContext for work that continues if the caller hangs up, because doing
// half of it would be worse than doing all or none.
func (c *call) detachedContext() (ctx context.Context) {
	ctx, c.cancel = context.WithTimeout(context.WithoutCancel(c.r.Context()), c.timeout)
	return ctx
}

func (c *call) end() {
	if c.cancel != nil {
		c.cancel()
	}
}

// copyBody reads none of a body that declares more than limit bytes, and stops
// at limit in one that declares no length.
func (c *call) copyBody(to io.Writer, limit int64) error {
	err := error(&http.MaxBytesError{Limit: limit})
	if c.r.ContentLength <= limit {
		_, err = io.Copy(to, http.MaxBytesReader(c.w, c.r.Body, limit))
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		c.w.Header().Set("Connection", "close") // or net/http would wait for the rest before it answers
		return rooms.TooLarge.Errorf("the body may have at most %d bytes", limit)
	}
	if _, ofTheDisk := errors.AsType[*fs.PathError](err); err != nil && !ofTheDisk {
		return rooms.BadRequest.Errorf("the body could not be read: %s", err)
	}
	return err
}

// bodyBuffers can be used again at once, because an object copies its values.
var bodyBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

const maxPooledBody = 64 << 10

// body takes JSON whatever the Content-Type says, and after the byte order mark
// that some editors and shells put first. No body is an empty object.
func (c *call) body(limit int, fields ...string) *object {
	text := bodyBuffers.Get().(*bytes.Buffer)
	defer func() {
		if text.Reset(); text.Cap() <= maxPooledBody {
			bodyBuffers.Put(text)
		}
	}()
	if err := c.copyBody(text, int64(limit)); err != nil {
		return &object{err: err}
	}
	return parseBody(bytes.TrimPrefix(text.Bytes(), []byte("\uFEFF")), fields)
}
