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
	"sync"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/roomcast/roomcast/internal/store"
)

// dataFormat versions the data directory's layout and nodeRecord. Format 2 is
// format 1 with streams that the first release cannot read, so a directory has
// format 1 until they are upgraded.
const dataFormat = 2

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
	// Boot identifies the kernel's run while writes may be in its cache alone.
	Boot string `json:"boot,omitempty"`
	// Rewound is set from when a standalone store may have lost messages with the
	// machine's power until that is recorded in the store.
	Rewound bool `json:"rewound,omitempty"`
}

// dataDir is a locked data directory.
type dataDir struct {
	path string
	lock *flock.Flock

	mu     sync.Mutex // guards record once the bus has started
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
	r.Format = max(r.Format, 1)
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
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return err
	}
	thisBoot := strings.TrimSpace(string(boot))
	lostPower := r.Boot != "" && r.Boot != thisBoot
	r.Store, r.Boot, r.Rewound = wanted, thisBoot, wanted == standaloneStore && (r.Rewound || lostPower)
	if opts.History.Sync {
		r.Boot = ""
	}
	return d.save()
}

func (d *dataDir) raiseFormat() error {
	return d.update(func(r *nodeRecord) { r.Format = dataFormat })
}

// update saves the record if change alters it.
func (d *dataDir) update(change func(*nodeRecord)) (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	before := d.record
	if change(&d.record); d.record != before {
		err = d.save()
	}
	if err != nil {
		d.record = before
	}
	return err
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
	return errors.Join(d.update(func(r *nodeRecord) { r.Boot = "" }), d.lock.Unlock())
}
