package certs

import (
	"bytes"
	"encoding/pem"
	"strings"
	"testing"
)

// FuzzPEM requires that what is accepted reads the same once it has been written cleanly.
func FuzzPEM(f *testing.F) {
	text := encode(first) + "# a comment\n" + encode(second)
	for _, seed := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"), strings.ReplaceAll(encode(first), "\n", `\n`), text[:60]} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		blocks, err := DecodePEM(raw)
		if (err == nil) != (len(blocks) > 0) {
			t.Fatalf("got %d blocks and %v", len(blocks), err)
		}
		for _, block := range blocks {
			again, err := DecodePEM(pem.EncodeToMemory(&pem.Block{Type: block.Type, Bytes: block.Bytes}))
			if err != nil || len(again) != 1 || again[0].Type != block.Type || !bytes.Equal(again[0].Bytes, block.Bytes) {
				t.Fatalf("%+v came back as %+v, %v", block, again, err)
			}
		}
	})
}
