package store

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// A replica of NATS 2.11 that has restarted reports when it made its own files.
func TestReplicasAgreeOnTheEpoch(t *testing.T) {
	epoch := func(replicas int, group string, created int64) uint64 {
		return epochOf(&jetstream.StreamInfo{
			Config:  jetstream.StreamConfig{Name: "history", Replicas: replicas},
			Cluster: &jetstream.ClusterInfo{RaftGroup: group}, Created: time.Unix(0, created),
		})
	}
	if epoch(3, "S-R3F-a", 1) != epoch(3, "S-R3F-a", 2) {
		t.Error("a new leader changed the epoch")
	}
	if epoch(3, "S-R3F-a", 1) == epoch(3, "S-R3F-b", 2) || epoch(1, "", 1) == epoch(1, "", 2) {
		t.Error("a stream that was made anew kept its epoch")
	}
}
