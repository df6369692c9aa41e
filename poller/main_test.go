package poller_test

import (
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }
