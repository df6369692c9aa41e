package testkit_test

import (
	"debug/buildinfo"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
)

func TestBuildFollowsTheTestsRaceSetting(t *testing.T) {
	binary := testkit.Build(t, "./cmd/echo")
	if again := testkit.Build(t, "github.com/roomcast/roomcast/cmd/echo"); again != binary {
		t.Errorf("one package was built as %s and as %s", binary, again)
	}
	built, err := buildinfo.ReadFile(binary)
	testkit.Check(t, err)
	own, _ := debug.ReadBuildInfo()
	race := debug.BuildSetting{Key: "-race", Value: "true"}
	if got, want := slices.Contains(built.Settings, race), slices.Contains(own.Settings, race); got != want {
		t.Errorf("the binary has the race detector: %t, want %t", got, want)
	}
}
