package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/roomcast/roomcast/internal/flow"
)

const (
	// generationKey is in a stream's metadata. A new value changes its epoch.
	generationKey = "roomcast.generation"

	// maxKeyWindow is how long a publish's key is remembered, history permitting.
	maxKeyWindow = 2 * time.Minute
	// requestTimeout bounds one call to the store. In a cluster, one that goes
	// to a leader that has died gets no answer at all.
	requestTimeout = 2 * time.Second
	probeInterval  = 2 * time.Second
)

// KeyWindow returns how long [Store.Append] remembers a key.
func (h History) KeyWindow() time.Duration { return min(maxKeyWindow, h.TTL) }

func (s *Store) shardConfig(shard int) jetstream.StreamConfig {
	h, prefix := s.config.History, s.subjects.shard(shard)
	return jetstream.StreamConfig{
		Name: s.subjects.shardStream(shard), Subjects: []string{prefix + ">"},
		// The extra message proves that nothing before the others is missing.
		MaxMsgsPerSubject: int64(h.Size) + 1,
		MaxAge:            s.LongestTTL(), MaxBytes: h.MaxBytes / Shards,
		AllowDirect: true, AllowRollup: true,
		RePublish: &jetstream.RePublish{Source: prefix + "*", Destination: s.subjects.Room("") + "{{wildcard(1)}}"},
	}
}

func (s *Store) streamConfigs() (configs []jetstream.StreamConfig) {
	configs = append(configs, s.tableConfig(Bans))
	if s.config.Jobs {
		configs = append(configs, s.tableConfig(Announced), s.jobConfig())
	}
	if s.config.History.Size > 0 {
		for shard := range Shards {
			configs = append(configs, s.shardConfig(shard))
		}
	}
	return configs
}

// Prepare makes the streams or updates their limits. It keeps trying until ctx
// ends.
func (s *Store) Prepare(ctx context.Context) error {
	// A cluster that is electing leaders answers nothing at all, so the first attempts are short.
	patience := requestTimeout / 4
	for logged := time.Now(); ; patience = min(patience*5/4, 2*requestTimeout) {
		err := s.ensureStreams(ctx, true, patience)
		if !errors.Is(err, ErrUnavailable) || !flow.Sleep(ctx, 200*time.Millisecond) {
			return err
		}
		if time.Since(logged) > 10*time.Second {
			logged = time.Now()
			s.log.Warn("waiting for the store; a new cluster needs as many nodes as replicas, and a running one most of them", "cause", err)
		}
	}
}

// ensureStreams makes the streams that are missing. With update, it also gives
// the others this node's limits. patience bounds each request.
func (s *Store) ensureStreams(ctx context.Context, update bool, patience time.Duration) error {
	configs := s.streamConfigs()
	found := make([]*jetstream.StreamConfig, len(configs))
	each := func(step func(ctx context.Context, i int) error) error {
		steps, ctx := errgroup.WithContext(ctx)
		for i := range configs {
			steps.Go(func() error {
				ctx, cancel := context.WithTimeout(ctx, patience)
				defer cancel()
				return s.explain(step(ctx, i))
			})
		}
		return steps.Wait()
	}
	// All are looked at before any is touched, since one may have a newer format.
	err := each(func(ctx context.Context, i int) (err error) {
		found[i], err = s.findStream(ctx, configs[i].Name)
		return err
	})
	if err != nil {
		return err
	}
	err = each(func(ctx context.Context, i int) error {
		if found[i] != nil && !update {
			return nil
		}
		return s.applyConfig(ctx, configs[i], found[i])
	})
	if err == nil {
		err = s.checkpointShards(ctx)
	}
	if err == nil {
		err = s.readKeyWindow(ctx)
	}
	s.up.Store(err == nil)
	return err
}

// errUnsuitable marks what is wrong with a store that is running.
type errUnsuitable struct{ error }

// explain tells errors that waiting may cure from those that it cannot.
func (s *Store) explain(err error) error {
	refusal, refused := errors.AsType[*jetstream.APIError](err)
	enabled, _ := s.link.Requests.ConnectedServerJetStream()
	noAPI := errors.Is(err, nats.ErrNoResponders) && s.link.Requests.IsConnected() && !enabled
	switch _, unsuitable := errors.AsType[errUnsuitable](err); {
	case err == nil || unsuitable:
		return err
	case s.config.External && (noAPI || errors.Is(err, jetstream.ErrJetStreamNotEnabled) || errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount)):
		return fmt.Errorf("%s has no JetStream for this account, and Roomcast keeps history and bans there; start it with -js", s.config.ServerName)
	case refused && !s.config.Clustered && permanentRefusals[refusal.ErrorCode]:
		return fmt.Errorf("%s refuses Roomcast's streams: %s (see --history-max-bytes, --replicas and --namespace)", s.config.ServerName, refusal.Description)
	}
	return Unavailable(err)
}

var permanentRefusals = map[jetstream.ErrorCode]bool{
	10002: true, // the account's resources are exceeded
	10027: true, // too many streams
	10047: true, // not enough storage
	10052: true, // invalid configuration
	10065: true, // subjects overlap with another stream's
	10074: true, // replicas without a cluster
	10120: true, // the account has no limits for this many replicas
	10122: true, // a stream is larger than the account allows one to be
}

func (s *Store) findStream(ctx context.Context, name string) (*jetstream.StreamConfig, error) {
	stream, err := s.js.Stream(ctx, name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	config := &stream.CachedInfo().Config
	switch format := formatOf(config); {
	case format == 0:
		return nil, errUnsuitable{fmt.Errorf("the stream %s is not Roomcast's; choose another --namespace", name)}
	case format > storeFormat:
		return nil, errUnsuitable{fmt.Errorf("stream %s: %w", name, NewerFormat(format, storeFormat))}
	}
	return config, nil
}

func (s *Store) applyConfig(ctx context.Context, wanted jetstream.StreamConfig, found *jetstream.StreamConfig) error {
	wanted.Metadata = map[string]string{formatKey: strconv.Itoa(firstFormat)}
	if found == nil {
		if wanted.Replicas = s.config.Replicas; s.config.Clustered {
			wanted.Replicas = cmp.Or(wanted.Replicas, 3)
		}
		_, err := s.js.CreateStream(ctx, wanted)
		return err
	}
	next := *found
	next.Replicas = cmp.Or(s.config.Replicas, found.Replicas)
	next.MaxAge, next.MaxBytes = wanted.MaxAge, wanted.MaxBytes
	// A follower applies each room's limit itself, and lifts JetStream's with the upgrade.
	if formatOf(found) == storeFormat {
		if next.MaxBytes = s.backstopBytes(); !s.config.External {
			next.MaxBytes = max(next.MaxBytes, found.MaxBytes) // so that a lower limit, too, is reached by fair eviction
		}
	} else if s.follower == nil {
		next.MaxMsgsPerSubject = cmp.Or(wanted.MaxMsgsPerSubject, found.MaxMsgsPerSubject)
	}
	next.Duplicates = 0 // see keywindow.go
	// A room that is full shows that it may have lost messages. Under a higher
	// limit it no longer would.
	if next.MaxMsgsPerSubject > found.MaxMsgsPerSubject {
		next.Metadata[generationKey] = rand.Text()
	} else if next.Replicas == found.Replicas && next.MaxMsgsPerSubject == found.MaxMsgsPerSubject &&
		next.MaxAge == found.MaxAge && next.MaxBytes == found.MaxBytes {
		return nil
	}
	_, err := s.js.UpdateStream(ctx, next)
	return err
}

// Maintain writes checkpoints, notices whether the store answers, and makes its
// streams again if they have gone, as when NATS restarts on an empty disk.
func (s *Store) Maintain(ctx context.Context) {
	interval := probeInterval
	if s.config.History.Size > 0 {
		interval = min(interval, s.checkpointInterval())
	}
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	maxAge := s.LongestTTL()
	for {
		var err error
		wasUp := s.up.Load()
		select {
		case <-ctx.Done():
			return
		case <-s.damaged:
			err = s.ensureStreams(ctx, false, 2*requestTimeout)
			flow.Sleep(ctx, 200*time.Millisecond)
		case <-ticker.C:
			if _, err = s.streamInfo(ctx, s.subjects.tableStream(Bans), ""); err == nil {
				maxAge = s.followLongestTTL(ctx, maxAge)
				err = s.checkpointShards(ctx)
			}
		}
		s.up.Store(err == nil)
		switch {
		case ctx.Err() != nil:
		case err != nil && wasUp:
			s.log.Error("the store is unavailable", "cause", err)
		case err == nil && !wasUp:
			s.log.Info("the store is available again")
		}
	}
}
