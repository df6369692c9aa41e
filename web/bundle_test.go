package web_test

import (
	"regexp"
	"testing"

	"github.com/roomcast/roomcast/web"
)

func TestClientIsOneSmallFile(t *testing.T) {
	handler := web.Public(web.Options{})
	size := get(handler, "/client.js", "Accept-Encoding", "gzip").Body.Len()
	if t.Logf("client.js is %d bytes gzipped", size); size > 12_000 {
		t.Error("that is over 12 KB")
	}
	code := get(handler, "/client.js").Body.String()
	if lines := regexp.MustCompile(`(?m)^(?:import|export) .*`).FindAllString(code, -1); len(lines) != 1 {
		t.Errorf("it should export connect and import nothing, but has %q", lines)
	}
}
