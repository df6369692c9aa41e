package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/roomcast/roomcast/internal/access"
)

// parseHistorySize takes a number with or without quotes, as the setting of that name does.
func parseHistorySize(value any) (int, error) {
	text := strings.TrimSpace(fmt.Sprint(value))
	switch size, err := strconv.Atoi(text); {
	case err == nil && size == 0:
		return 0, errors.New("it must be at least 1; history = false turns history off")
	case err != nil || size < 0 || size > access.MaxHistorySize:
		return 0, fmt.Errorf("%q is not a whole number from 1 to %d", text, access.MaxHistorySize)
	default:
		return size, nil
	}
}

func parseHistoryTTL(value any) (time.Duration, error) {
	var ttl Duration
	switch err := ttl.UnmarshalText(fmt.Append(nil, value)); {
	case err != nil:
		return 0, err
	case ttl.Duration < time.Second:
		return 0, errors.New("it must be at least 1s; history = false turns history off")
	case ttl.Duration > access.MaxHistoryTTL:
		return 0, fmt.Errorf("it can be at most %dd", access.MaxHistoryTTL/(24*time.Hour))
	}
	return ttl.Duration, nil
}

// checkRetention refuses rules that promise history where there is no store for it.
func (s *Settings) checkRetention(from *Sources) {
	if i := slices.IndexFunc(s.Rules.List, access.Rule.SetsRetention); i >= 0 && s.HistorySize == 0 {
		from.refuse("history-size", "0 turns history off for all rooms, but [[rooms]] number %d (%q) in %s sets a limit for it; "+
			`to keep history only there, give a size above 0, and end the rules with match = "*" and history = false`, i+1, s.Rules.List[i].Match, from.file.path)
	}
}
