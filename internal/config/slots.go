package config

import (
	"errors"
	"fmt"
	"time"

	"github.com/roomcast/roomcast/internal/access"
)

func parseStateTTL(value any) (time.Duration, error) {
	var ttl Duration
	switch err := ttl.UnmarshalText(fmt.Append(nil, value)); {
	case err != nil:
		return 0, err
	case ttl.Duration < time.Second:
		return 0, errors.New("it must be at least 1s; without it, values last until they are replaced")
	case ttl.Duration > access.MaxHistoryTTL:
		return 0, fmt.Errorf("it can be at most %dd", access.MaxHistoryTTL/(24*time.Hour))
	}
	return ttl.Duration, nil
}
