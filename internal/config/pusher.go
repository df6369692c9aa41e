package config

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/roomcast/roomcast/internal/access"
	"github.com/roomcast/roomcast/internal/pusherwire"
)

// pusherNameSyntax is what can stand in a URL's path and ahead of a signature as it is.
var pusherNameSyntax = regexp.MustCompile(`^[A-Za-z0-9_-][A-Za-z0-9_.~-]{0,127}$`)

// PusherApp returns nil if Pusher's protocol is off.
func (s *Settings) PusherApp() *pusherwire.App {
	if s.PusherAppID == "" {
		return nil
	}
	return &pusherwire.App{ID: s.PusherAppID, Key: s.PusherKey, Secret: s.PusherSecret, ClientEvents: s.PusherClientEvents, WebhookURL: s.PusherWebhookURL}
}

// completePusher comes first, since it changes which rooms the rules match.
func (s *Settings) completePusher(from *Sources) {
	from.secret("pusher-secret", &s.PusherSecret, s.PusherSecretFile)
	from.httpURL("pusher-webhook-url", &s.PusherWebhookURL)
	s.PusherAppID, s.PusherKey = strings.TrimSpace(s.PusherAppID), strings.TrimSpace(s.PusherKey)
	wanted := s.PusherAppID+s.PusherKey+s.PusherSecret+s.PusherWebhookURL != "" || s.PusherClientEvents
	if wanted {
		s.checkPusherApp(from)
	}
	if !s.reloaded {
		s.Rules.Pusher = wanted
	}
	if s.Rules.Pusher {
		s.completePusherRules(from)
	}
}

func (s *Settings) checkPusherApp(from *Sources) {
	for _, needed := range [][2]string{{"pusher-app-id", s.PusherAppID}, {"pusher-key", s.PusherKey}, {"pusher-secret", s.PusherSecret}} {
		if flag, value := needed[0], needed[1]; value == "" {
			from.refuse(flag, "it is missing; Pusher's protocol needs --pusher-app-id, --pusher-key and --pusher-secret together")
		} else if flag != "pusher-secret" && !pusherNameSyntax.MatchString(value) {
			from.refuse(flag, "it is not 1 to 128 letters, digits, dots, -, _ and ~")
		}
	}
	if len(s.PusherSecret) < 16 && !s.Dev {
		s.warn("--pusher-secret has only %d characters, and could be guessed from a signature", len(s.PusherSecret))
	}
}

// completePusherRules turns history off for channels, unless their rule says otherwise.
func (s *Settings) completePusherRules(from *Sources) {
	for i := range s.Rules.List {
		rule := &s.Rules.List[i]
		if !access.NamesPusher(rule.Match) || rule.SaysHistory {
			continue
		}
		if rule.History = false; rule.SetsRetention() && from.err == nil {
			from.err = fmt.Errorf(`%s: [[rooms]] number %d: "history-size" and "history-ttl" need history = true in a rule for Pusher's channels`, from.file.path, i+1)
		}
	}
}

// pusherChangesThatNeedRestart names the settings that turn the protocol or its webhooks on or off.
func (s *Settings) pusherChangesThatNeedRestart(next *Settings) (changed []string) {
	if (s.PusherAppID == "") != (next.PusherAppID == "") {
		changed = append(changed, "pusher-app-id")
	}
	if (s.PusherWebhookURL == "") != (next.PusherWebhookURL == "") {
		changed = append(changed, "pusher-webhook-url")
	}
	return changed
}
