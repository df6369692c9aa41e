package poller_test

import (
	"crypto/tls"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/roomcast/roomcast/internal/testkit"
	"github.com/roomcast/roomcast/poller"
)

func TestHandshakesGoOnAtTwiceTheirCapacity(t *testing.T) {
	const capacity, refusals = 20, 20
	var models sync.WaitGroup                                                // side by side, to wait only once
	for _, model := range []poller.Model{poller.Blocking, poller.Reactors} { // without and with workers
		models.Go(func() {
			t.Run(string(model), func(t *testing.T) {
				testkit.NeedModel(t, model)
				r := tlsRig{newRig(t, poller.Options{Model: model, Loops: 1, MaxHandshakes: 64}, "127.0.0.1:0"), testkit.NewCertificate(t)}
				var core sync.Mutex
				var computed, finished, failed atomic.Int64
				r.Certificate.Server.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) {
					core.Lock()
					defer core.Unlock()
					computed.Add(1)
					time.Sleep(time.Second / capacity)
					return nil, nil
				}
				var clients sync.WaitGroup
				began := time.Now()
				for i := 0; failed.Load() < refusals && time.Since(began) < testkit.Patience; i++ {
					time.Sleep(time.Until(began.Add(time.Duration(i) * time.Second / (2 * capacity))))
					client, _, _ := r.connectTLS(nil)
					clients.Go(func() {
						_, _ = client.Write([]byte("x")) // a failure shows in the read
						if n, _ := client.Read(make([]byte, 1)); n == 1 {
							finished.Add(1)
						} else {
							failed.Add(1)
						}
					})
				}
				clients.Wait()
				if failed.Load() < refusals || finished.Load() < capacity || finished.Load() != computed.Load() {
					t.Errorf("%d were computed, %d finished and %d failed; want the excess refused, and none computed in vain", computed.Load(), finished.Load(), failed.Load())
				}
			})
		})
	}
	models.Wait()
}
