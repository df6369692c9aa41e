package bus

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/roomcast/roomcast/internal/store"
)

// dataFormat versions the data directory's layout and nodeRecord.
const dataFormat = 1

// The kinds of store that a data directory can hold.
const (
	standaloneStore = "standalone"
	clusteredStore  = "clustered"
)

// nodeRecord is the file node.json.
type nodeRecord struct {
	Format int    `json:"format"`
	Name   string `json:"name"`
	Store  string `json:"store,omitempty"`
	// Inode is the directory's. If it differs, this is a copy, perhaps an old one.
	Inode uint64 `json:"inode"`
	// Boot identifies the kernel's run while writes may be in its cache alone.
	Boot string `json:"boot,omitempty"`
	// Rewound is set from when the store may have lost its newest messages until
	// it has a new epoch. It would otherwise reuse their sequence numbers, and
	// cursors that name them would seem to be valid.
	Rewound bool `json:"rewound,omitempty"`
}

// dataDir is a locked data directory.
type dataDir struct {
	path   string
	lock   *flock.Flock
	record nodeRecord
}

func openDataDir(opts Options) (*dataDir, error) {
	d := &dataDir{path: opts.DataDir, lock: flock.New(filepath.Join(opts.DataDir, "lock"))}
	if err := os.MkdirAll(d.path, 0o700); err != nil {
		return nil, fmt.Errorf("cannot use the data directory: %w", err)
	}
	switch locked, err := d.lock.TryLock(); {
	case err != nil:
		return nil, fmt.Errorf("cannot lock the data directory: %w", err)
	case !locked:
		return nil, fmt.Errorf("another gateway is using the data directory %s; give each its own --data-dir", d.path)
	}
	err := d.load()
	if err == nil {
		err = d.adopt(opts)
	}
	if err != nil {
		_ = d.lock.Unlock()
		return nil, fmt.Errorf("data directory %s: %w", d.path, err)
	}
	return d, nil
}

func (d *dataDir) recordPath() string { return filepath.Join(d.path, "node.json") }

func (d *dataDir) load() error {
	text, err := os.ReadFile(d.recordPath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	// A field that a newer format has changed must not hide the format's number.
	err = json.Unmarshal(text, &d.record)
	if d.record.Format > dataFormat {
		return store.NewerFormat(d.record.Format, dataFormat)
	}
	if err != nil {
		return fmt.Errorf("node.json is damaged: %w", err)
	}
	return nil
}

// adopt checks that opts suit what is stored, and records this run.
func (d *dataDir) adopt(opts Options) error {
	r := &d.record
	r.Format = dataFormat
	if r.Store == clusteredStore && opts.NodeName != "" && opts.NodeName != r.Name {
		return fmt.Errorf("the cluster knows it as node %q, so it cannot start as %q", r.Name, opts.NodeName)
	}
	r.Name = cmp.Or(opts.NodeName, r.Name, "node-"+strings.ToLower(rand.Text()[:6]))
	if opts.External.URL != "" {
		return d.save()
	}
	wanted := standaloneStore
	if opts.Cluster.Listen != "" {
		wanted = clusteredStore
	}
	if r.Store != "" && r.Store != wanted {
		return fmt.Errorf("it holds a %s store, and starting it as a %s one would lose its history; use an empty directory, and bring the data over with a backup (docs/cluster.md)", r.Store, wanted)
	}
	info, err := os.Stat(d.path)
	if err != nil {
		return err
	}
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return err
	}
	inode, thisBoot := info.Sys().(*syscall.Stat_t).Ino, strings.TrimSpace(string(boot))
	copied := r.Store != "" && r.Inode != inode
	lostPower := r.Store == standaloneStore && r.Boot != "" && r.Boot != thisBoot
	r.Store, r.Inode, r.Boot, r.Rewound = wanted, inode, thisBoot, r.Rewound || copied || lostPower
	if opts.History.Sync {
		r.Boot = ""
	}
	return d.save()
}

func (d *dataDir) save() error {
	text, err := json.MarshalIndent(d.record, "", "  ")
	if err != nil {
		return err
	}
	return renameio.WriteFile(d.recordPath(), append(text, '\n'), 0o600, renameio.WithTempDir(d.path))
}

// close follows the embedded server's shutdown, which syncs its files.
func (d *dataDir) close() error {
	var err error
	if d.record.Boot != "" {
		d.record.Boot = ""
		err = d.save()
	}
	return errors.Join(err, d.lock.Unlock())
}
