package config

import (
	"log/slog"
	"os"
	"os/user"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/alecthomas/kong"

	"github.com/roomcast/roomcast/internal/access"
	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/poller"
)

const secret = "0123456789abcdef0123456789abcdef"

func write(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	testkit.Check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func load(args ...string) (*Settings, error) {
	s, sources := new(Settings), new(Sources)
	if _, err := kong.Must(s, append(Readers(), kong.Resolvers(sources))...).Parse(args); err != nil {
		return nil, err
	}
	return s, s.Complete(sources)
}

func mustLoad(t *testing.T, args ...string) *Settings {
	t.Helper()
	s, err := load(args...)
	testkit.Check(t, err)
	return s
}

func TestDefaults(t *testing.T) {
	s := mustLoad(t, "--admin-key", secret, "--jwt-secret", secret)
	got := []any{s.Listen, s.AdminListen, *s.ChatPage, s.IOModel, s.DataDir, s.HistorySize, s.HistoryTTL.Duration, s.MaxMessage, s.ClientRate, s.ClientQueue, s.DrainTime.Duration, s.Compression, len(s.Warnings)}
	want := []any{":8080", "127.0.0.1:8081", false, poller.Reactors, "./data", 1000, 24 * time.Hour, Size(64 << 10), 100, Size(1 << 20), 20 * time.Second, false, 0}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if s = mustLoad(t, "--dev"); s.Listen != "127.0.0.1:8080" || !*s.ChatPage || !s.GeneratedKey || len(s.Warnings) > 0 {
		t.Errorf("with --dev: %+v", s)
	}
	if s = mustLoad(t, "--dev", "--no-chat-page", "--listen=:9"); *s.ChatPage || len(s.Warnings) != 1 {
		t.Errorf("with --dev beyond loopback: %+v", s)
	}
}

func TestFlagBeatsVariableBeatsFile(t *testing.T) {
	t.Setenv("GATEWAY_CONFIG", write(t, "a.toml", "dev = true\ncompression = true\nclient-rate = 1\nworkers = 1\nreactors = 1\nadmin-key = ['f1', 'f2']\nchat-page = false"))
	t.Setenv("GATEWAY_CLIENT_RATE", "2")
	t.Setenv("GATEWAY_WORKERS", " 2\r")
	t.Setenv("GATEWAY_REACTORS", "")
	t.Setenv("GATEWAY_COMPRESSION", "False")
	t.Setenv("GATEWAY_ADMIN_KEY", "v1, v2")
	t.Setenv("GATEWAY_PORT", "tcp://10.0.0.1:80") // as Kubernetes sets for a service named gateway
	s := mustLoad(t, "--client-rate=0")
	got, want := []any{s.ClientRate, s.Workers, s.Reactors, s.Compression, s.AdminKey, *s.ChatPage}, []any{0, 2, 1, false, []string{"v1", "v2"}, false}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if s = mustLoad(t, "--config", write(t, "b.toml", "dev = true")); s.Reactors != 0 {
		t.Error("--config did not replace GATEWAY_CONFIG")
	}
}

func TestAFileAsPeopleWriteIt(t *testing.T) {
	clean := mustLoad(t, "--config", write(t, "clean.toml", `
jwt-secret = "`+secret+`"
admin-key = ["key-one-0123456789", "key-two-0123456789"]
max-message = 65536
history-ttl = "90m"
io-model = "single-pool"
allowed-origins = ["https://*.example.com", "http://xn--bcher-kva.test:3000"]
[[rooms]]
match = "inbox:*"
read = "owner"
history = false
`))
	messy := `# settings
JWT-Secret-File = "` + write(t, "secret", "\ufeff"+secret+"\r\n") + `"
admin-key-file = "` + write(t, "keys", "key-one-0123456789\r\n\r\n key-two-0123456789 \r\n") + `"
max-message = "64 kb"
history-ttl = " 1H 30m"
io-model = "Single-Pool "
allowed-origins = "HTTPS://*.Example.com:443/, http://Bücher.test:3000"
[[Rooms]]
  Match = "inbox:*"
  read = " Owner"
  history = false
`
	utf16 := "\xff\xfe"
	for _, r := range messy {
		utf16 += string([]byte{byte(r), byte(r >> 8)})
	}
	for name, text := range map[string]string{"LF": messy, "BOM and CRLF": "\ufeff" + strings.ReplaceAll(messy, "\n", "\r\n"), "UTF-16": utf16} {
		s := mustLoad(t, "--config", write(t, "messy.toml", text))
		s.Config, s.AdminKeyFile, s.Signing.JWTSecretFile = clean.Config, "", ""
		if !reflect.DeepEqual(s, clean) {
			t.Errorf("%s:\n got %+v\nwant %+v", name, s, clean)
		}
	}
	if want := []access.Rule{{Match: "inbox:*", Read: access.Owner, Presence: true, SaysHistory: true}}; !reflect.DeepEqual(clean.Rules.List, want) {
		t.Errorf("rules: got %+v, want %+v", clean.Rules.List, want)
	}
}

func TestAMistakeNamesTheFileTheKeyAndTheCause(t *testing.T) {
	for text, want := range map[string][]string{
		`listne = ":1"`:                             {`unknown key "listne"`},
		`client_rate = 1`:                           {`"client_rate"`, `did you mean "client-rate"`},
		"workers = 1\nWorkers = 2":                  {`"workers"`, "twice"},
		`listen = 8080`:                             {`"listen"`, "host and port"},
		`listen = [":1"]`:                           {`"listen"`, "not a list"},
		`max-message = "lots"`:                      {`"max-message"`, "64KiB"},
		`max-message = "1GiB"`:                      {`"max-message"`, "32MiB"},
		`history-ttl = 24`:                          {`"history-ttl"`, "24h"},
		`history-ttl = 24h`:                         {"line 1", `"history-ttl"`, "quotes"},
		`listen = :8080`:                            {"line 1", `"listen"`, "quotes"},
		`admin-key = 1hunter2`:                      {"line 1", `"admin-key"`, "quotes"},
		"workers = 1\nworkers = 2":                  {"line 2", "already"},
		`log-level = "loud"`:                        {`"log-level"`, "debug, info, warn and error"},
		`listen = "127.0.0.1:8081"`:                 {`"listen"`, "--admin-listen"},
		`history-size = -1`:                         {`"history-size"`, "negative"},
		`history-size = 1.5`:                        {`"history-size"`, "1.5"},
		`compression = "perhaps"`:                   {`"compression"`, "perhaps"},
		`allowed-origins = ["example.com"]`:         {`"allowed-origins"`, "scheme"},
		`allowed-origins = ["https://a.test/chat"]`: {`"allowed-origins"`, "no path"},
		`trusted-proxies = ["proxy"]`:               {`"trusted-proxies"`, "10.0.0.0/8"},
		`jwks-url = "https://id.test/keys"`:         {`"jwks-url"`, "--jwt-audience"},
		`jwt-secret = "hunter2"`:                    {`"jwt-secret"`, "32"},
		`jwt-secret = hunter2`:                      {"line 1", `"jwt-secret"`, "quotes"},
		`jwt-secret-file = "absent"`:                {`"jwt-secret-file"`, "no such file"},
		`jwt-public-key = "/dev/null"`:              {`"jwt-public-key"`, "empty"},
		`tls-cert = "cert.pem"`:                     {`"tls-cert"`, "--tls-key"},
		`cluster-listen = ":6222"`:                  {`"cluster-listen"`, "--cluster-secret"},
		`webhook-url = "hunter2.test"`:              {`"webhook-url"`, "http://"},
		`webhook-events = ["user.left"]`:            {`"webhook-events"`, "user.offline"},
		`node-name = "my node"`:                     {`"node-name"`, "letters"},
		"\nworkers = ":                              {"line 2", `"workers"`},
		"workers = 1\rreactors = 1\r":               {"line 1", "carriage return"},
		"\nworkers\u00a0= 1":                        {"line 2", "U+00A0"},
		"[rooms]\nmatch = 'a'":                      {"[[rooms]]"},
		"[[rooms]]\nread = 'users'":                 {"number 1", `"match"`, "missing"},
		"[[rooms]]\nmatch = 'a '":                   {`"match"`, "space"},
		"[[rooms]]\nmatch = 'a*b'":                  {`"match"`, "last"},
		"[[rooms]]\nmatch = 'a'\nread = 'owner'":    {"owner", "*"},
		"[[rooms]]\nmatch = 'a'\nread = 'backend'":  {"--auth-hook-url"},
		"[[rooms]]\nmatch = 'a'\nworkers = 1":       {`"workers"`, "above the first"},
		"[[rooms]]\nmatch = 'a'\nhistory = 'no'":    {`"history"`, "true or false"},

		"webhook-url = 'http://a.test'\nhook-secret = 'hunter2!'":       {`"hook-secret"`, "base64"},
		"[[rooms]]\nmatch = 'a'\n[[rooms]]\nmatch = 'b'\nraed = 'x'":    {"number 2", `unknown key "raed"`},
		"[[rooms]]\nmatch = 'a'\nwrite = 'all'\n[[rooms]]\nmatch = 'b'": {"number 1", `"write"`, "anyone"},
	} {
		path := write(t, "roomcast.toml", text)
		_, err := load("--config", path)
		if err == nil || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%s: got %v", text, err)
			continue
		}
		for _, part := range append(want, path) {
			if !strings.Contains(err.Error(), part) {
				t.Errorf("%s: %q lacks %s", text, err, part)
			}
		}
	}
	t.Setenv("GATEWAY_CLIENT_QUEUE", "big")
	if _, err := load("--dev"); err == nil || !strings.HasPrefix(err.Error(), "GATEWAY_CLIENT_QUEUE: ") {
		t.Errorf("a bad variable: %v", err)
	}
}

func TestValuesAsPeopleTypeThem(t *testing.T) {
	home, err := user.Current()
	testkit.Check(t, err)
	t.Setenv("GATEWAY_COMPRESSION", "On")
	t.Setenv("GATEWAY_CHAT_PAGE", "off")
	t.Setenv("GATEWAY_WORKERS", "010")
	s := mustLoad(t, "--dev", "--client-rate=010", "--history-ttl=7d", "--drain-time=1.5s", "--log-level=WARNING", "--data-dir=~/chat")
	got := []any{s.Compression, *s.ChatPage, s.Workers, s.ClientRate, s.HistoryTTL.Duration, s.DrainTime.Duration, s.LogLevel, s.DataDir}
	want := []any{true, false, 10, 10, 7 * 24 * time.Hour, 1500 * time.Millisecond, slog.LevelWarn, filepath.Join(home.HomeDir, "chat")}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	for name, flag := range Flags() {
		if flag.PlaceHolder == "FILE" && flag.Tag.Type != "homepath" {
			t.Errorf("--%s does not expand ~/", name)
		}
	}
}

func TestWhatIsIgnoredGetsAWarning(t *testing.T) {
	t.Setenv("GATEWAY_HISTORY_SISE", "hunter2")
	t.Setenv("GATEWAY_PORT_8080_TCP", "tcp://10.0.0.1:8080")
	t.Setenv("GATEWAY_ADMIN_SERVICE_HOST", "10.0.0.1")
	path := write(t, "a.toml", `rooms = [{match = "team:a"}, {match = "team:*"}, {match = "team"}, {match = "team:admin:*"}, {match = "team"}, {match = "*"}]`)
	want := []string{
		"the variable GATEWAY_HISTORY_SISE is no setting, and is ignored",
		path + `: [[rooms]] number 4 ("team:admin:*") never counts, because number 2 ("team:*") comes first`,
		path + `: [[rooms]] number 5 ("team") never counts, because number 3 ("team") comes first`,
	}
	if got := mustLoad(t, "--dev", "--config", path).Warnings; !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
