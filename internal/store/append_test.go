package store

import (
	"errors"
	"testing"
)

func TestParseAck(t *testing.T) {
	for reply, want := range map[string]uint64{
		`{"stream":"s","seq":12}`:                  12,
		`{"stream":"s", "seq": 12}`:                12,
		`{"stream":"s","seq":12,"duplicate":true}`: 12,
		`{"error":{"code":503,"err_code":10077,"description":"no space"},"stream":"s","seq":0}`: 0,
		`{"stream":"s","seq":0}`: 0,
		``:                       0,
	} {
		if seq, err := parseAck([]byte(reply)); seq != want || errors.Is(err, ErrUnavailable) != (want == 0) {
			t.Errorf("%s: got %d, %v", reply, seq, err)
		}
	}
}
