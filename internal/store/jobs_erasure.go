package store

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/nats-io/nats.go"
)

// This file removes text from the files of the job queue.

// RewriteJobs replaces each waiting job for which rewrite returns another, and erases
// the first. A job that is being run meanwhile is run in both forms.
func (s *Store) RewriteJobs(ctx context.Context, rewrite func(job []byte) []byte) error {
	stream := s.subjects.jobStream()
	info, err := s.streamInfo(ctx, stream, "")
	if err != nil || info.State.Msgs == 0 {
		return err
	}
	if !info.Config.AllowDirect {
		info.Config.AllowDirect = true
		if err := s.updateStream(ctx, info.Config); err != nil {
			return err
		}
	}
	_, err = s.scan(ctx, stream, Position{}, func() {}, func(m stored) error {
		record := bytes.TrimPrefix(m.Data, []byte(jobGuard))
		guard := m.Data[:len(m.Data)-len(record)]
		r, err := DecodeRecord(record)
		if err != nil || r.Kind != KindEntry {
			return nil //nolint:nilerr // it is padding, or a newer node's
		}
		if r.Body = rewrite(r.Body); r.Body == nil {
			return nil
		}
		replacement := &nats.Msg{Subject: s.subjects.jobs(), Header: idHeader("rewritten " + strconv.FormatUint(m.Seq, 10)), Data: slices.Concat(guard, r.Encode())}
		_, err = s.writeAndWait(ctx, replacement)
		full := errors.Is(err, ErrFull)
		if err == nil || full {
			_, err = s.deleteRecord(ctx, stream, m.Seq, true)
		}
		if err == nil && full {
			_, err = s.writeAndWait(ctx, replacement) // into the space that the first has left
		}
		return err
	})
	return err
}

// JobsLinger reports whether finished jobs may be in the queue's files. A file is
// removed with its last job, so that is never so for an empty queue.
func (s *Store) JobsLinger(ctx context.Context) (bool, error) {
	info, err := s.streamInfo(ctx, s.subjects.jobStream(), "")
	if err != nil {
		return false, err
	}
	return info.State.Msgs > 0 && info.State.Msgs < info.State.LastSeq, nil
}
