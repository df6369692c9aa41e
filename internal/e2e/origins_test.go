package e2e

import (
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
	. "github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

func upgradeStatus(t *testing.T, n *Node, host, origin string) int {
	t.Helper()
	c := testkit.DialTCP(t, n.Address)
	c.Write([]byte(testkit.UpgradeRequest(host, "/ws", "Origin: "+origin)))
	status, _, _ := c.Response()
	return status
}

func TestADefaultPortMayBeWrittenOut(t *testing.T) {
	t.Parallel()
	n := Start(t, "--history-size=0")
	for _, c := range []struct {
		host, origin string
		status       int
	}{
		{"push.example:443", "https://push.example", 101},
		{"push.example", "https://push.example:443", 101},
		{"push.example:80", "http://push.example", 101},
		{"[2001:db8::1]:443", "https://[2001:db8::1]", 101},
		{"push.example:443", "http://push.example", 403},
		{"push.example:80", "https://push.example", 403},
		{"push.example", "http://push.example:443", 403},
		{"push.example:8443", "https://push.example", 403},
		{"push.example:443", "https://push.example:8443", 403},
		{"push.example:443", "https://other.example", 403},
	} {
		equal(t, c.origin+" at "+c.host, upgradeStatus(t, n, c.host, c.origin), c.status)
	}
}

func TestOriginsWithoutAHostAreAllowedByName(t *testing.T) {
	t.Parallel()
	for flag, want := range map[string][2]int{
		"--allowed-origins=file://":                            {101, 403},
		"--allowed-origins=NULL":                               {403, 101},
		"--allowed-origins=file:///, null":                     {101, 101},
		"--allowed-origins=https://*.example.com:*,app://null": {403, 403},
		"--dev":               {403, 403},
		"--allowed-origins=*": {101, 101},
	} {
		n := Start(t, "--history-size=0", flag)
		equal(t, flag, [2]int{upgradeStatus(t, n, n.Address, "file://"), upgradeStatus(t, n, n.Address, "null")}, want)
		if flag != "--allowed-origins=*" {
			equal(t, "another page with "+flag, upgradeStatus(t, n, n.Address, "https://null"), 403)
		}
	}
}
