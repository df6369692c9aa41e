package embedded

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/minio/highwayhash"
	"github.com/nats-io/nats-server/v2/server"
)

// finishStreamUpdates mends what a kill in the middle of a stream's update leaves.
// The server replaces the stream's settings and then their checksum. If the two
// disagree it passes over the stream, which would be made anew: without its
// cursors, and with limits that delete messages. A gateway updates its streams at
// every start, so that moment does come.
func (s *Server) finishStreamUpdates() error {
	streams := filepath.Join(s.options.StoreDir, server.JetStreamStoreDir, server.DEFAULT_GLOBAL_ACCOUNT, "streams")
	found, err := fs.Glob(os.DirFS(streams), "*/"+server.JetStreamMetaFile)
	if err != nil {
		return err
	}
	for _, path := range found {
		name := filepath.Dir(path)
		settings, err := os.ReadFile(filepath.Join(streams, path))
		if err != nil || !json.Valid(settings) {
			continue // that is other damage, which the server reports
		}
		key := sha256.Sum256([]byte(name))
		hash, _ := highwayhash.New64(key[:]) // it only fails for a key of another length
		_, _ = hash.Write(settings)
		sum, sumPath := hex.EncodeToString(hash.Sum(nil)), filepath.Join(streams, name, server.JetStreamMetaFileSum)
		if stored, _ := os.ReadFile(sumPath); string(stored) != sum {
			s.log.Warn("finishing a change to a stream that was broken off", "stream", name)
			if err := renameio.WriteFile(sumPath, []byte(sum), 0o600, renameio.WithTempDir(filepath.Dir(sumPath))); err != nil {
				return fmt.Errorf("cannot repair stream %s: %w", name, err)
			}
		}
	}
	return nil
}
