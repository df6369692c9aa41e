package config

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/testkit"
)

func TestRulesSetRetention(t *testing.T) {
	s := mustLoad(t, "--dev", "--config", write(t, "a.toml", strings.Join([]string{
		"history-size = 7",
		"[[rooms]]", "match = 'inbox:*'", "history-size = 100_000", "history-ttl = '365d'",
		"[[rooms]]", "match = 'ticker'", "History-Size = ' 1 '",
		"[[rooms]]", "match = 'call:*'", "HISTORY-TTL = ' 1H 30m'",
	}, "\r\n")))
	for room, want := range map[string]string{"inbox:ada": "100000 8760h0m0s", "ticker": "1 0s", "call:1": "0 1h30m0s", "other": "0 0s"} {
		testkit.Equal(t, room, fmt.Sprint(s.Rules.Retention(room)), want)
	}
	testkit.Equal(t, "the longest TTL", s.Rules.LongestTTL(), 365*24*time.Hour)
	testkit.Equal(t, "the default size", s.HistorySize, 7)
}

func TestMistakesInRetentionAreNamed(t *testing.T) {
	for keys, want := range map[string][]string{
		"history-size = 100001":               {`"history-size"`, "1 to 100000"},
		"history-size = -1":                   {`"history-size"`, "1 to 100000"},
		"history-size = 1.5":                  {`"1.5"`, "whole number"},
		"history-size = '10MB'":               {`"10MB"`, "whole number"},
		"history-size = [1]":                  {`"history-size"`, "whole number"},
		"history-size = 0":                    {`"history-size"`, "history = false"},
		"history_size = 5":                    {`did you mean "history-size"`},
		"history-ttl = 30":                    {`"history-ttl"`, "7d"},
		"history-ttl = '1 month'":             {`"1 month"`, "7d"},
		"history-ttl = '366d'":                {`"history-ttl"`, "at most 365d"},
		"history-ttl = '0s'":                  {`"history-ttl"`, "history = false"},
		"history-ttl = '1h'\nhistory = false": {`"history-ttl"`, "history = false"},
		"history-size = 5\nhistory = false":   {`"history-size"`, "history = false"},
		"history-size = 5":                    {"--history-size", "all rooms", `"b"`},
		"history-ttl = '1h'":                  {"--history-size", "all rooms", `"b"`},
	} {
		path := write(t, "a.toml", "[[rooms]]\nmatch = 'a'\n[[rooms]]\nmatch = 'b'\n"+keys)
		_, err := load("--dev", "--history-size=0", "--config", path)
		for _, part := range append(want, path, "number 2") {
			if err == nil || !strings.Contains(err.Error(), part) {
				t.Errorf("%s: %v lacks %s", keys, err, part)
			}
		}
	}
}
