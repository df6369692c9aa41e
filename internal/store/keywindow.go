package store

import (
	"cmp"
	"context"
	"time"
)

// The streams are given no duplicate window. The server then chooses
// maxKeyWindow, or less for a stream's age limit or its own duplicate_window,
// where it would refuse a stream that asked for more.

// KeyWindow returns how long [Store.Append] remembers a key. With an external
// NATS it is certain only after [Store.Prepare].
func (s *Store) KeyWindow() time.Duration {
	return cmp.Or(time.Duration(s.keyWindow.Load()), s.config.History.KeyWindow())
}

func (s *Store) readKeyWindow(ctx context.Context) error {
	if !s.config.External || s.config.History.Size == 0 {
		return nil
	}
	info, err := s.streamInfo(ctx, s.subjects.shardStream(0), "")
	if err != nil {
		return err
	}
	if window := info.Config.Duplicates; window < s.KeyWindow() {
		s.keyWindow.Store(int64(window))
		s.log.Warn("the duplicate_window of NATS shortens the time for which keys are remembered", "window", window)
	}
	return nil
}
