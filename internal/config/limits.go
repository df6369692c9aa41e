package config

import (
	"maps"
	"slices"
	"syscall"
	"time"

	"github.com/roomcast/roomcast/bus"
)

func (s *Settings) completeLimits(from *Sources) {
	counts := map[string]int{
		"history-size": s.HistorySize, "client-rate": s.ClientRate, "reactors": s.Reactors, "workers": s.Workers,
		"max-connections": s.MaxConnections, "max-connections-per-user": s.MaxPerUser, "max-connections-per-address": s.MaxPerAddress,
	}
	ceilings := map[string]int{"history-size": 10_000_000, "client-rate": 1_000_000, "reactors": 256, "workers": 10_000}
	for _, flag := range slices.Sorted(maps.Keys(counts)) {
		if count := counts[flag]; count < 0 {
			from.refuse(flag, "it cannot be negative")
		} else if most := ceilings[flag]; most > 0 && count > most {
			from.refuse(flag, "it can be at most %d", most)
		}
	}
	// Each shard gets an equal share, which must hold two messages.
	leastHistory := 2 * bus.Shards * (Size(s.MaxData()) + envelope)
	switch {
	case s.MaxMessage < 128 || s.MaxMessage > 32<<20:
		from.refuse("max-message", "%v is not from 128B to 32MiB", s.MaxMessage)
	case s.ClientQueue < 2*envelope:
		from.refuse("client-queue", "%v is less than %v", s.ClientQueue, Size(2*envelope))
	case s.MaxBuffered != 0 && s.MaxBuffered < s.ClientQueue:
		from.refuse("max-buffered", "%v is less than one connection's --client-queue of %v", s.MaxBuffered, s.ClientQueue)
	case s.HistorySize > 0 && s.HistoryMaxBytes < leastHistory:
		from.refuse("history-max-bytes", "with this --max-message it must be at least %v", leastHistory)
	case s.StateMaxBytes < 1<<10 || s.StateMaxBytes > 1<<40:
		from.refuse("state-max-bytes", "%v is not from 1KiB to 1024GiB", s.StateMaxBytes)
	case s.HistoryTTL.Duration < time.Second:
		from.refuse("history-ttl", "it must be at least 1s; --history-size 0 turns history off")
	case s.Heartbeat.Duration < 100*time.Millisecond:
		from.refuse("heartbeat", "it must be at least 100ms")
	case s.ClientQueue-envelope < s.MaxMessage:
		s.warn("--client-queue is %v, so a published data can have at most %d bytes, whatever --max-message says", s.ClientQueue, s.MaxData())
	}
	s.shareDescriptors(from)
}

// shareDescriptors reserves file descriptors for the store and the admin port, and a few
// sockets for telling clients over --max-connections why they are refused.
func (s *Settings) shareDescriptors(from *Sources) {
	var limit syscall.Rlimit // Go has raised it as far as it may
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		from.refuse("max-connections", "cannot read the descriptor limit: %v", err)
		return
	}
	descriptors := int(min(limit.Cur, 1<<30))
	reserve := min(max(descriptors/8, 128), 512)
	s.MaxSockets = descriptors - reserve
	most := s.MaxSockets - min(s.MaxSockets/8, 256)
	switch {
	case most < 1:
		from.refuse("max-connections", "the limit of %d descriptors leaves none for clients; raise it with ulimit -n", descriptors)
	case s.MaxConnections == 0:
		s.MaxConnections = most
	case s.MaxConnections > most:
		s.warn("--max-connections is %d, but the limit of %d descriptors allows about %d; raise it with ulimit -n", s.MaxConnections, descriptors, most)
	}
}
