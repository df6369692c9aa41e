package testkit

import (
	"fmt"
	"testing"
)

// Equal fails the test at once unless two values print alike. So an empty slice equals nil.
func Equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if a, b := fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want); a != b {
		t.Fatalf("%s: got %.1000s, want %.1000s", what, a, b)
	}
}
