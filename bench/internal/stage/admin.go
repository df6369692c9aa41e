package stage

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const requestLimit = 10 * time.Second

// Admin calls one node's admin API.
type Admin struct{ url, key string }

// Publish sends data, which is JSON, to a room.
func (a *Admin) Publish(ctx context.Context, room string, data []byte) error {
	_, err := fetch(ctx, nil, http.MethodPost, a.url+"/api/v1/rooms/"+room+"/messages", a.key, fmt.Appendf(nil, `{"data":%s}`, data))
	return err
}

// Post calls a route under /api/v1, and returns its answer.
func (a *Admin) Post(ctx context.Context, path string, body []byte) ([]byte, error) {
	return fetch(ctx, nil, http.MethodPost, a.url+"/api/v1"+path, a.key, body)
}

// Goroutines returns how many the node has.
func (a *Admin) Goroutines(ctx context.Context) (float64, error) {
	return a.metric(ctx, "go_goroutines")
}

// LiveHeap returns the bytes that survive collection.
func (a *Admin) LiveHeap(ctx context.Context) (float64, error) {
	// It takes two collections to empty a sync.Pool.
	for range 2 {
		if _, err := fetch(ctx, nil, http.MethodGet, a.url+"/debug/pprof/heap?gc=1", a.key, nil); err != nil {
			return 0, err
		}
	}
	return a.metric(ctx, "go_memstats_heap_alloc_bytes")
}

func (a *Admin) metric(ctx context.Context, name string) (float64, error) {
	text, err := fetch(ctx, nil, http.MethodGet, a.url+"/metrics", "", nil)
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(string(text)) {
		if value, found := strings.CutPrefix(line, name+" "); found {
			return strconv.ParseFloat(strings.TrimSpace(value), 64)
		}
	}
	return 0, fmt.Errorf("/metrics has no %s", name)
}

// fetch leaves no connection open, which would count among the server's.
func fetch(ctx context.Context, trust *tls.Config, method, url, key string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if key != "" {
		request.Header.Set("Authorization", "Bearer "+key)
	}
	client := http.Client{Timeout: requestLimit, Transport: &http.Transport{TLSClientConfig: trust, DisableKeepAlives: true, DisableCompression: true}}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s %s: %s: %.300s", method, url, response.Status, answer)
	}
	return answer, err
}
