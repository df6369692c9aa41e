package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

// What users kept from the first release works unchanged with today's gateway. Its k6 scripts are tested in k6/.

func firstReleasesClient(t *testing.T) (path string) {
	return filepath.Join(testkit.ReleaseFiles(t, testkit.FirstRelease, "web/client.js", "web/package.json"), "web/client.js")
}

// firstReleasesManual returns a function that reads a page.
func firstReleasesManual(t *testing.T) func(page string) string {
	dir := testkit.ReleaseFiles(t, testkit.FirstRelease, "docs")
	return func(page string) string {
		text, err := os.ReadFile(filepath.Join(dir, "docs", page+".md"))
		testkit.Check(t, err)
		return string(text)
	}
}

func TestTheFirstReleasesClientStillWorks(t *testing.T) {
	t.Parallel()
	scenarios := failureScenarios()
	// That client has no binary data. It gives a push that it does not know only to listeners of that name, and goes on.
	scenarios[cutLink] = func(s *scenario) {
		c, other := s.connect(), driveGo(s.T, login{URL: s.gateway.SocketURL(), Token: Token("other")})
		c.ok(clientCommand{Op: "join", Room: s.room, Presence: true})
		c.expect("online " + s.user)
		other.ok(clientCommand{Op: "join", Room: s.room})
		c.expect("online other")
		edited, deleted := s.publish(s.room, `"data":1`), s.publish(s.room, `"data":2`)
		c.expect("message 1", "message 2")
		other.ok(clientCommand{Op: "status", Data: `"away"`})
		c.expect(`status other "away"`)
		s.api(http.MethodPut, "/rooms/"+s.room+"/messages/"+edited, `{"data":10}`)
		s.publish(s.room, `"data":3`)
		c.expect("edited 10", "message 3")
		s.offline(c, func() {
			s.api(http.MethodDelete, "/rooms/"+s.room+"/messages/"+deleted, "")
			s.publish(s.room, `"slot":"price","data":4`)
			s.publish(s.room, `"data":"AP8K","encoding":"base64"`)
		})
		c.ok(clientCommand{Op: "publish", Room: s.room, Data: "5"})
		c.expect("deleted", `message "AP8K"`, "message 5")
	}
	old := script{Path: firstReleasesClient(t)}
	runScenarios(t, map[string]driver{"JS": startNode(t).driver(old)}, scenarios)
}

// Today's table of flags is held to the code by a test in internal/config.
func TestTheFirstReleasesFlagsKeepTheirNamesAndDefaults(t *testing.T) {
	t.Parallel()
	nameAndDefault := regexp.MustCompile("(?m)^\\| `--[\\w-]+` \\|[^|]*\\|")
	flags := nameAndDefault.FindAllString(firstReleasesManual(t)("configuration"), -1)
	equal(t, "the number of flags", len(flags), 59)
	today := readPage(t, "docs/configuration.md")
	for _, flag := range flags {
		if !strings.Contains(today, flag) {
			t.Errorf("gone or changed: %s", flag)
		}
	}
}

// Its examples have configuration files, commands, backends and pages, which here use a saved copy of its client.js.
func TestTheFirstReleasesManualStillWorks(t *testing.T) {
	t.Parallel()
	const download = "curl -fso client.mjs http://127.0.0.1:8080/client.js"
	saved := "curl -fso /dev/null http://127.0.0.1:8080/readyz && cp '" + firstReleasesClient(t) + "' client.mjs"
	read := firstReleasesManual(t)
	contains(t, read("recipes/README"), download)
	walks := [][]string{{"configuration"}, {"backend"}, {"cluster"}}
	for _, recipe := range []string{"team-chat", "notifications", "ticker", "streamed-answer"} {
		walks = append(walks, []string{"recipes/README", "recipes/" + recipe})
	}
	for _, pages := range walks {
		var texts []string
		for _, page := range pages {
			texts = append(texts, strings.ReplaceAll(read(page), download, saved))
		}
		t.Run(filepath.Base(pages[len(pages)-1]), func(t *testing.T) {
			if pages[0] != "configuration" {
				testkit.Long(t)
			}
			t.Parallel()
			followTexts(t, texts)
		})
	}
}
