package testkit

import (
	"context"
	"os"
	"sync"
	"testing"

	"github.com/roomcast/roomcast/poller"
)

// EachModel runs test as a subtest for every I/O model, under [NeedModel].
func EachModel(t *testing.T, test func(t *testing.T, model poller.Model)) {
	t.Helper()
	for _, model := range poller.Models() {
		t.Run(string(model), func(t *testing.T) {
			NeedModel(t, model)
			test(t, model)
		})
	}
}

// NeedModel skips the test, with the reason, if the model is the proactor and
// io_uring is forbidden here. Where the CI variable is set it fails the test
// instead, so that a green run always covers all five models.
func NeedModel(t testing.TB, model poller.Model) {
	t.Helper()
	if model != poller.Proactor {
		return
	}
	switch err := tryProactor(); {
	case err == nil:
	case os.Getenv("CI") != "":
		t.Fatalf("CI must test every I/O model: %v", err)
	default:
		t.Skip(err)
	}
}

var tryProactor = sync.OnceValue(func() error {
	server, err := poller.New(poller.Options{Model: poller.Proactor, Loops: 1, Workers: 1})
	if err != nil {
		return err
	}
	return server.Shutdown(context.Background())
})
