package hooks

import (
	"bytes"
	"encoding/base64"
	"slices"
)

// A job's binary data waits as bytes. In base64, the largest message would not fit the bus.

const base64Start, base64End = `"encoding":"base64","data":"`, `"}`

// packBytes decodes the base64 with which a job's data ends, if it does, and counts the bytes.
func packBytes(data []byte) (packed []byte, count int) {
	rest, found := bytes.CutSuffix(data, []byte(base64End))
	start := bytes.LastIndexByte(rest, '"') + 1
	if !found || !bytes.HasSuffix(rest[:start], []byte(base64Start)) {
		return data, 0
	}
	packed, err := base64.StdEncoding.AppendDecode(slices.Clip(rest[:start]), rest[start:])
	if err != nil || len(packed) == start {
		return data, 0
	}
	return packed, len(packed) - start
}

func unpackBytes(packed []byte, count int) []byte {
	if count <= 0 || count > len(packed) {
		return packed
	}
	start := len(packed) - count
	return append(base64.StdEncoding.AppendEncode(slices.Clip(packed[:start]), packed[start:]), base64End...)
}
