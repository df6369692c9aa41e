package embedded

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
)

// undoBrokenErases mends what a kill in the middle of an erase leaves. The server first
// appends a tombstone to the stream, and then writes a copy of the record's file without its
// bytes. After a kill it would keep both files, and refuse to erase the record again because
// of the tombstone. Nothing else is written meanwhile, so the tombstone is the stream's last record.
func (s *Server) undoBrokenErases() error {
	streams := filepath.Join(s.options.StoreDir, server.JetStreamStoreDir, server.DEFAULT_GLOBAL_ACCOUNT, "streams")
	// The second is the copy that a compaction makes, which may hold text that is deleted later.
	for _, pattern := range []string{"*/msgs/*.blk.tmp", "*/msgs/*.new"} {
		copies, err := fs.Glob(os.DirFS(streams), pattern)
		for i := 0; i < len(copies) && err == nil; i++ {
			path := filepath.Join(streams, copies[i])
			if strings.HasSuffix(path, ".tmp") {
				err = dropLastTombstone(filepath.Dir(path))
			}
			err = errors.Join(err, os.Remove(path))
		}
		if err != nil {
			return fmt.Errorf("cannot repair an erase that was broken off: %w", err)
		}
	}
	return nil
}

func dropLastTombstone(dir string) error {
	// A tombstone is a record without content: its length, and then a sequence number with one bit set.
	const tombstoneBytes, tombstoneBit = 30, 1 << 62
	files, err := fs.Glob(os.DirFS(dir), "*.blk")
	if err != nil || len(files) == 0 {
		return err
	}
	last := files[0]
	for _, name := range files { // they are numbers, sorted as text
		if len(name) >= len(last) {
			last = name
		}
	}
	path := filepath.Join(dir, last)
	content, err := os.ReadFile(path)
	if err != nil || len(content) < tombstoneBytes {
		return err
	}
	kept := len(content) - tombstoneBytes
	if record := content[kept:]; binary.LittleEndian.Uint32(record) != tombstoneBytes || binary.LittleEndian.Uint64(record[4:])&tombstoneBit == 0 {
		return nil
	}
	return os.Truncate(path, int64(kept))
}
