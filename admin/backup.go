package admin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"time"

	"github.com/roomcast/roomcast/internal/control"
	"github.com/roomcast/roomcast/internal/store"
	"github.com/roomcast/roomcast/rooms"
)

// backupSlack is how much a backup may hold in addition to the history and the slots, which leaves room for
// the bans.
const backupSlack = 1 << 30

// spool is a temporary file. A backup is written to one first, so that a failure can still be
// reported in the HTTP status, and a slow download keeps nothing open in the store. A restore
// uses one because the whole backup is checked before any of it is stored.
type spool struct {
	*os.File
	turn chan struct{}
}

// openSpool waits until no other backup or restore is running, and extends the connection's
// deadlines to that of the call's work.
func (a *api) openSpool(ctx context.Context, c *call) (spool, error) {
	if (*control.Control)(a.Hub).Hub().CheckReady() != nil {
		return spool{}, rooms.Unavailable.Errorf("this node is still waiting for its store")
	}
	deadline, _ := ctx.Deadline()
	controller := http.NewResponseController(c.w)
	_, _ = controller.SetReadDeadline(deadline), controller.SetWriteDeadline(deadline) // or the server's shorter deadlines would apply
	select {
	case a.spooling <- struct{}{}:
	case <-ctx.Done():
		return spool{}, ctx.Err()
	}
	file, err := os.CreateTemp(a.SpoolDir, "backup-")
	if errors.Is(err, fs.ErrNotExist) { // a node on an external NATS may have no data directory
		file, err = os.CreateTemp("", "roomcast-backup-")
	}
	if err != nil {
		<-a.spooling
		return spool{}, fmt.Errorf("making a temporary file: %w", err)
	}
	_ = os.Remove(file.Name()) // without a name, it cannot outlive a crash
	return spool{file, a.spooling}, nil
}

func (s spool) release() {
	_ = s.Close()
	<-s.turn
}

func (a *api) backup(c *call) (any, error) {
	ctx := c.workContext()
	file, err := a.openSpool(ctx, c)
	if err != nil {
		return nil, err
	}
	var size int64
	if err = a.Bus.Backup(ctx, file); err == nil {
		size, err = file.Seek(0, io.SeekCurrent)
	}
	if err != nil {
		file.release()
		return nil, err
	}
	return download{file, size}, nil
}

type download struct {
	file spool
	size int64
}

func (d download) respond(w http.ResponseWriter) {
	defer d.file.release()
	describeBody(w, "application/gzip", d.size)
	w.Header().Set("Content-Disposition", `attachment; filename="roomcast-`+time.Now().UTC().Format("20060102-150405")+`.gz"`)
	_, _ = io.Copy(w, io.NewSectionReader(d.file, 0, d.size)) // after a failure, the caller sees fewer bytes than Content-Length
}

func (a *api) restore(c *call) (any, error) {
	ctx := c.detachedContext()
	file, err := a.openSpool(ctx, c)
	if err != nil {
		return nil, err
	}
	defer file.release()
	if err := c.copyBody(file, 2*(a.Bus.History().MaxBytes+store.Of(a.Bus).SlotMaxBytes())+backupSlack); err != nil {
		return nil, err
	}
	restored, err := a.Bus.Restore(ctx, file)
	if err != nil {
		return nil, err
	}
	return struct {
		Messages int `json:"messages"`
		Slots    int `json:"slots,omitempty"`
		Bans     int `json:"bans"`
		missingNodes
	}{restored.Messages, restored.Slots, restored.Bans, missingNodes{a.Hub.RefreshBans(ctx)}}, nil
}
