package config

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/roomcast/roomcast/internal/flow"
)

const (
	// settleTime is how long the files must stay the same before a reload trusts them. A file
	// that is being written may be valid and yet lack its last rules.
	settleTime = 50 * time.Millisecond
	// maxReadings is how often a reload reads files that keep changing.
	maxReadings = 40
)

// reloadable lists the settings that a reload applies, beside the rules. A change
// of any other needs a restart. A "-file" form counts as the setting that it fills in.
var reloadable = []string{
	"admin-key", "jwt-secret", "jwt-extra-secret", "jwt-issuer", "jwt-audience", "jwt-public-key", "jwks-url", "allowed-origins",
	"auth-hook-url", "webhook-url", "hook-secret", "hook-extra-secret", "log-level",
	"pusher-app-id", "pusher-key", "pusher-secret", "pusher-client-events", "pusher-webhook-url",
}

// Parse reads the command line, the variables and the file afresh. The settings have yet to be completed.
type Parse func() (*Settings, *Sources, error)

// Reloaded is the configuration as it is now.
type Reloaded struct {
	Settings *Settings
	// NeedRestart names, in order, the settings that differ from those of the start and that a reload does not apply.
	NeedRestart []string
}

// Reload reads and checks the configuration of a gateway that was started with s.
func (s *Settings) Reload(ctx context.Context, parse Parse) (Reloaded, error) {
	last, lastErr := s.readAgain(parse)
	for range maxReadings {
		if !flow.Sleep(ctx, settleTime) {
			return Reloaded{}, ctx.Err()
		}
		next, err := s.readAgain(parse)
		if fmt.Sprint(err) == fmt.Sprint(lastErr) && reflect.DeepEqual(next, last) {
			return next, err
		}
		last, lastErr = next, err
	}
	return Reloaded{}, errors.New("the files keep changing while they are read")
}

func (s *Settings) readAgain(parse Parse) (Reloaded, error) {
	next, from, err := parse()
	if err != nil {
		return Reloaded{}, err
	}
	// What is valid depends on --dev, so the settings are checked for the mode that is running.
	dev := next.Dev
	next.Dev = s.Dev
	next.Rules.Pusher, next.reloaded = s.Rules.Pusher, true
	if from.err == nil && from.file != nil && from.file.blank && !s.blankFile {
		return Reloaded{}, fmt.Errorf("%s is empty, as if it were still being written; if that is meant, put a comment in it", from.file.path)
	}
	if err := next.Complete(from); err != nil {
		return Reloaded{}, err
	}
	if next.GeneratedKey {
		if !s.GeneratedKey {
			return Reloaded{}, errors.New("--admin-key: it is needed, since only a start generates one")
		}
		next.AdminKey = s.AdminKey
	}
	changed := s.changesThatNeedRestart(next)
	if dev != s.Dev {
		changed = append(changed, "dev")
	}
	if (next.WebhookURL == "") != (s.WebhookURL == "") {
		changed = append(changed, "webhook-url") // its queue and the tracking of users begin and end with the node
	}
	changed = append(changed, s.pusherChangesThatNeedRestart(next)...)
	slices.Sort(changed)
	return Reloaded{next, changed}, nil
}

func (s *Settings) changesThatNeedRestart(next *Settings) (changed []string) {
	before, after := flagsOf(new(*s)), flagsOf(new(*next))
	for name := range before {
		filled, isFile := strings.CutSuffix(name, "-file")
		if slices.Contains(reloadable, name) || isFile && before[filled] != nil {
			continue
		}
		a, b := before[name].Target, after[name].Target
		bothEmpty := a.Kind() == reflect.Slice && a.Len()+b.Len() == 0
		if !bothEmpty && !reflect.DeepEqual(a.Interface(), b.Interface()) {
			changed = append(changed, name)
		}
	}
	return changed
}
