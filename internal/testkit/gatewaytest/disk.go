package gatewaytest

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit"
)

// Disk is a small file system that lasts as long as the test.
type Disk struct {
	// Path is its root, for any process of this user.
	Path string
	t    testing.TB
}

// NewDisk mounts a tmpfs, whose size is written as "16m", in a namespace of its own.
func NewDisk(t testing.TB, size string) *Disk {
	t.Helper()
	dir := t.TempDir()
	// cat keeps the namespace until its input closes, even if the test is killed.
	holder := exec.Command("unshare", "-rm", "sh", "-c", `mount -t tmpfs -o size="$1" tmpfs "$2" && echo && exec cat`, "sh", size, dir)
	var complaint strings.Builder
	holder.Stderr = &complaint
	input, err := holder.StdinPipe()
	testkit.Check(t, err)
	output, err := holder.StdoutPipe()
	testkit.Check(t, err)
	if err = holder.Start(); err == nil {
		if _, err = bufio.NewReader(output).ReadString('\n'); err != nil {
			err = holder.Wait()
		}
	}
	if err != nil {
		testkit.Unavailable(t, "cannot mount a small disk in a user namespace: %v %s", err, &complaint)
	}
	t.Cleanup(func() { _ = input.Close(); _ = holder.Wait() })
	return &Disk{Path: fmt.Sprint("/proc/", holder.Process.Pid, "/root", dir), t: t}
}

func (d *Disk) fillerPath() string { return filepath.Join(d.Path, "filler") }

// Fill takes all the free space but some bytes.
func (d *Disk) Fill(spare int64) {
	d.t.Helper()
	filler, err := os.OpenFile(d.fillerPath(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	testkit.Check(d.t, err)
	defer filler.Close()
	for block := make([]byte, 64<<10); err == nil; {
		_, err = filler.Write(block)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		d.t.Fatal(err)
	}
	info, err := filler.Stat()
	testkit.Check(d.t, err)
	testkit.Check(d.t, filler.Truncate(info.Size()-spare))
}

// Free gives back what Fill took.
func (d *Disk) Free() {
	d.t.Helper()
	testkit.Check(d.t, os.Remove(d.fillerPath()))
}
