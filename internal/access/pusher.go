package access

import (
	"strings"

	"github.com/roomcast/roomcast/internal/names"
)

// NamesPusher reports whether a pattern is meant for the rooms that Pusher's channels are.
func NamesPusher(p names.Pattern) bool { return strings.HasPrefix(string(p), names.PusherPrefix) }

// isChannel reports whether a room is one of Pusher's channels. Those are guarded by the
// backend's signatures, which a pattern such as * that was written for other rooms must not bypass.
func (rs Rules) isChannel(room string) bool {
	return rs.Pusher && strings.HasPrefix(room, names.PusherPrefix)
}

// match is [names.Pattern.Match], but only a pattern that is meant for channels fits one.
func (rs Rules) match(p names.Pattern, room string) (rest string, matches bool) {
	if rs.isChannel(room) && !NamesPusher(p) {
		return "", false
	}
	return p.Match(room)
}

// isOpen reports whether --dev opens a room. It too needs a rule for a channel.
func (rs Rules) isOpen(room string) bool {
	return rs.Open && (!rs.isChannel(room) || rs.Covering(names.Pattern(room)) >= 0)
}
