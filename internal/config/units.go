package config

import (
	"fmt"
	"strings"
	"time"

	"github.com/docker/go-units"
	"github.com/xhit/go-str2duration/v2"
)

// Size is a number of bytes. Its units are powers of 1024, however they are spelt.
type Size int64

// UnmarshalText takes forms such as 65536, 64k, 64kb or 64 KiB.
func (s *Size) UnmarshalText(text []byte) error {
	bytes, err := units.RAMInBytes(strings.TrimSpace(string(text)))
	if err != nil || bytes < 0 {
		return fmt.Errorf("%q is not a size such as 64KiB or 1MiB", text)
	}
	*s = Size(bytes)
	return nil
}

func (s Size) String() string { return units.BytesSize(float64(s)) }

// Duration is a length of time that is not negative.
type Duration struct{ time.Duration }

// UnmarshalText ignores case and spaces.
func (d *Duration) UnmarshalText(text []byte) (err error) {
	d.Duration, err = str2duration.ParseDuration(strings.ToLower(strings.Join(strings.Fields(string(text)), "")))
	if err != nil || d.Duration < 0 {
		return fmt.Errorf("%q is not a time such as 20s, 5m, 24h or 7d", text)
	}
	return nil
}
