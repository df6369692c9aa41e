package bus

import (
	"context"
	"io"
	"time"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/store"
)

// This file is the public face of the store, whose code is in internal/store.

type storeOwner = store.Owner

type (
	// History sizes the store of messages.
	History = store.History
	// Message is what is published in a room.
	Message = store.Message
	// Position is a sequence number in a stream, with the epoch in which it counts.
	Position = store.Position
	// Page is a stretch of one room's history that is proven to be complete.
	Page = store.Page
	// Query selects part of a room's history.
	Query = store.Query
	// Excerpt answers a Query.
	Excerpt = store.Excerpt
	// Watermark says that every message of a room up to a position is accounted for.
	Watermark = store.Watermark
	// Survey names the rooms of a shard that have messages past their watermarks.
	Survey = store.Survey
	// Table is a map in the store, which nodes keep copies of by reading its changes.
	Table = store.Table
	// Entry is the latest change of one key in a Table.
	Entry = store.Entry
	// Restored counts what [Bus.Restore] brought back.
	Restored = store.Restored
)

const (
	// Shards is the number of streams over which rooms are spread.
	Shards = store.Shards
	// Bans holds bans and revocations.
	Bans = store.Bans
	// Announced holds the users and rooms that the backend has been told are there.
	Announced = store.Announced
)

var (
	// ErrUnavailable is wrapped by every error that a later attempt may not meet.
	// Whether a write took effect is then unknown.
	ErrUnavailable = store.ErrUnavailable
	// ErrFull is wrapped by the error of a write that a table or the job queue has no room for.
	ErrFull = store.ErrFull
	// ErrBadBackup and ErrNotEmpty are errors of [Bus.Restore].
	ErrBadBackup, ErrNotEmpty = event.ErrBadBackup, event.ErrNotEmpty
)

// Shard returns the stream that holds a room, from 0 to Shards-1.
func Shard(room string) int { return store.Shard(room) }

// Append stores a message, which then reaches the room's subscribers, on this
// node too. Within the window for keys, a key that the room has seen stores
// nothing and gets the first position again. If Append returns no error, done
// is called, at the latest six seconds after the store has answered all earlier
// writes. It copies m.Data. Callers hold back while [Bus.Full].
func (b *Bus) Append(room string, m Message, key string, done func(Position, error)) error {
	return b.store.Append(room, m, key, done)
}

// Read returns the page that follows after, and reaches as far toward upTo as
// fits. The store must have reached upTo already.
func (b *Bus) Read(ctx context.Context, room string, after uint64, upTo Position) (Page, error) {
	return b.store.Read(ctx, room, after, upTo)
}

// Excerpt includes all that was acknowledged before the call.
func (b *Bus) Excerpt(ctx context.Context, room string, q Query) (e Excerpt, err error) {
	return b.store.Excerpt(ctx, room, q)
}

// Rewind returns the position just before a room's newest count messages.
func (b *Bus) Rewind(ctx context.Context, room string, count int) (Position, error) {
	return b.store.Rewind(ctx, room, count)
}

// Survey finds out which of a shard's rooms have moved past their watermarks.
func (b *Bus) Survey(ctx context.Context, shard int, rooms []Watermark) (Survey, error) {
	return b.store.Survey(ctx, shard, rooms)
}

// ProveEnd makes sure that later surveys of a shard include all that was stored before the call.
func (b *Bus) ProveEnd(ctx context.Context, shard int) error {
	_, err := b.store.ProveEnd(ctx, shard)
	return err
}

// MayHaveDropped reports whether a message of a room's shard that was stored
// less than age ago, between after and newest, can be gone for its age or for
// the shard's bytes.
func (b *Bus) MayHaveDropped(room string, age time.Duration, after Position, newest uint64) bool {
	return b.store.MayHaveDropped(room, age, after, newest)
}

// Put sets a key, or deletes it if value is empty. Unless keep is zero, the
// store forgets the change after that long.
func (b *Bus) Put(ctx context.Context, table Table, key string, value []byte, keep time.Duration) (Entry, error) {
	return b.store.Put(ctx, table, key, value, keep)
}

// Changes visits what has changed since an earlier call's result, and includes
// all that was put before this one. If the table is not the one that since came
// from, it calls restart first, and visits everything.
func (b *Bus) Changes(ctx context.Context, table Table, since Position, restart func(), visit func(Entry)) (Position, error) {
	return b.store.Changes(ctx, table, since, restart, visit)
}

// Enqueue stores a job for some node's [Bus.Work]. Within two minutes, the same
// id stores nothing more. It calls back as [Bus.Append] does.
func (b *Bus) Enqueue(id string, job []byte, done func(error)) error {
	return b.store.Enqueue(id, job, done)
}

// Backlog counts the jobs that are not finished.
func (b *Bus) Backlog(ctx context.Context) (uint64, error) { return b.store.Backlog(ctx) }

// Work runs jobs, several at once, until ctx ends. Each is run at least once
// somewhere. run may take five seconds, and returns when to try again, or zero
// if the job is finished. The first attempt is 1.
func (b *Bus) Work(ctx context.Context, atOnce int, run func(job []byte, attempt int) (retryIn time.Duration)) {
	b.store.Work(ctx, atOnce, run)
}

// Backup writes all history and bans, beside publishing. If it fails, what it
// wrote is not a valid backup.
func (b *Bus) Backup(ctx context.Context, w io.Writer) error { return b.store.Backup(ctx, w) }

// Restore reads a backup through, and only then stores it, without the messages
// that are older than the history's TTL.
func (b *Bus) Restore(ctx context.Context, backup io.ReadSeeker) (restored Restored, err error) {
	return b.store.Restore(ctx, backup)
}
