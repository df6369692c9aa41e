package testkit

import (
	"os"
	"os/exec"
	"testing"
)

// Unavailable skips a test for want of something on this machine. Where the CI
// variable is set it fails the test instead, so that a green run covers everything.
func Unavailable(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// NeedProgram returns the path of a program on PATH, or calls [Unavailable].
func NeedProgram(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Unavailable(t, "this test needs %s on PATH", name)
	}
	return path
}

// Long skips a test that takes long, unless the variable CI or ROOMCAST_LONG_TESTS
// is set. That keeps the plain test command quick.
func Long(t testing.TB) {
	t.Helper()
	if os.Getenv("CI") == "" && os.Getenv("ROOMCAST_LONG_TESTS") == "" {
		t.Skip("this test takes long; set ROOMCAST_LONG_TESTS=1 to run it")
	}
}
