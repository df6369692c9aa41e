package embedded

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
)

const (
	// minFree is the space without which the disk counts as full.
	minFree = 64 << 10
	// startFree is the free space that a start needs. NATS skips a stream whose files it cannot
	// repair, and the margin keeps a nearly full disk from flapping.
	startFree = 4 * minFree
)

// diskProbe detects a full disk before a message's write fails. It really writes, because a
// count of free blocks shows neither a quota nor a file system that has turned read-only. Its
// file is unlinked, and stays open so that a node that is out of descriptors does not seem to
// be out of space.
type diskProbe struct {
	file *os.File
	data []byte // random, or a compressing file system would need no space for it
}

func openDiskProbe(dir string) (*diskProbe, error) {
	file, err := os.CreateTemp(dir, "write-test-")
	if err != nil {
		return nil, err
	}
	p := &diskProbe{file: file, data: make([]byte, minFree)}
	_, _ = rand.Read(p.data)
	if err = errors.Join(os.Remove(file.Name()), p.write(startFree)); err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

// write gives the space back at once, so the bytes seldom reach the device.
func (p *diskProbe) write(size int) (err error) {
	for at := 0; at < size && err == nil; at += len(p.data) {
		_, err = p.file.WriteAt(p.data, int64(at))
	}
	if freeing := p.file.Truncate(0); err == nil {
		err = freeing
	}
	return err
}

func (p *diskProbe) close() { _ = p.file.Close() }

// renewProbe succeeds if the disk has what a start needs, a new file included.
func (s *Server) renewProbe() error {
	probe, err := openDiskProbe(s.options.StoreDir)
	if err != nil {
		return fmt.Errorf("the data directory must be writable and have %d KiB free: %w", startFree>>10, err)
	}
	if s.probe != nil {
		s.probe.close()
	}
	s.probe = probe
	return nil
}
