package store

import (
	"testing"
	"time"
)

func TestMayHaveDropped(t *testing.T) {
	const largest = 10_000 // so a shard has room for 100
	for _, c := range []struct {
		name   string
		age    time.Duration
		newest uint64
		seen   *fill
		want   bool
	}{
		{"few between", 0, 1100, nil, false},
		{"old enough to expire", time.Hour, 1002, nil, true},
		{"many between", 0, 1101, nil, true},
		{"many, but room for all", 0, 5000, &fill{Position{Epoch: 7, Seq: 4990}, 1001, 80 * largest}, false},
		{"seen after the newest", 0, 5000, &fill{Position{Epoch: 7, Seq: 5100}, 1, 99 * largest}, false},
		{"perhaps no room for the last", 0, 5000, &fill{Position{Epoch: 7, Seq: 4980}, 1, 80 * largest}, true},
		{"some are gone", 0, 5000, &fill{Position{Epoch: 7, Seq: 4990}, 1002, largest}, true},
		{"seen in another epoch", 0, 5000, &fill{Position{Epoch: 8, Seq: 4990}, 1, largest}, true},
	} {
		s := &Store{config: Config{MaxData: largest - PayloadOverhead, History: History{TTL: time.Hour, MaxBytes: 100 * largest * Shards}}}
		s.shards[Shard("r")].fill.Store(c.seen)
		if got := s.MayHaveDropped("r", c.age, Position{Epoch: 7, Seq: 1000}, c.newest); got != c.want {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
}
