package config

import (
	"testing"
	"time"
)

// FuzzFile reads the configuration file. An accepted rule is within the limits.
func FuzzFile(f *testing.F) {
	f.Add("Listen = \":1\"\r\n[[rooms]]\nmatch = \"a:*\"\nhistory-size = 5\nhistory-ttl = \"30d\"\nstate-ttl = \"1s\"\nslots = \"Own\"\nedit = true\n")
	f.Add("[[rooms]]\nmatch = \"*\"\nread = \"backend\"\npublish-hook = true\nstatus = true\nhistory-size = \"100001\"\n")
	f.Add("admin-key = secret\n[rooms]\n")
	flags := Flags()
	f.Fuzz(func(t *testing.T, text string) {
		var read file
		if read.parse(text, flags) != nil {
			return
		}
		for _, rule := range read.rules {
			const year = 365 * 24 * time.Hour
			if rule.HistorySize < 0 || rule.HistorySize > 100_000 || min(rule.HistoryTTL, rule.StateTTL) < 0 || max(rule.HistoryTTL, rule.StateTTL) > year {
				t.Fatalf("accepted %+v", rule)
			}
		}
	})
}
