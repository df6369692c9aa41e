package config

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
)

func TestTheManualHasExactlyTheFlags(t *testing.T) {
	page, err := os.ReadFile("../../docs/configuration.md")
	testkit.Check(t, err)
	flags := Flags()
	for _, row := range regexp.MustCompile("(?m)^\\| `--(.*?)` \\| `?(.*?)`? \\| (.*) \\|$").FindAllStringSubmatch(string(page), -1) {
		name, preset, help := row[1], row[2], strings.ReplaceAll(row[3], `\`, "")
		if flag := flags[name]; flag == nil {
			t.Errorf("the manual has --%s once too often", name)
		} else if flag.Default != preset || flag.Help != help {
			t.Errorf("--%s has the default %q and the help %q", name, flag.Default, flag.Help)
		}
		delete(flags, name)
	}
	for name := range flags {
		t.Errorf("the manual lacks --%s", name)
	}
}
