package embedded

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
)

// FuzzLastTombstone requires that the repair of a stream's file removes one tombstone, or nothing.
func FuzzLastTombstone(f *testing.F) {
	tombstone := append([]byte{30, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0x40}, make([]byte, 18)...)
	f.Add(append([]byte("records"), tombstone...))
	f.Add(tombstone[1:])
	f.Add(make([]byte, 60))
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, content []byte) {
		path := filepath.Join(dir, "1.blk")
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
		want := content
		if at := len(content) - len(tombstone); at >= 0 && bytes.HasPrefix(content[at:], tombstone[:4]) && content[at+11]&0x40 != 0 {
			want = content[:at]
		}
		err := dropLastTombstone(dir)
		if got, _ := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
	})
}
