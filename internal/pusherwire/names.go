package pusherwire

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/roomcast/roomcast/internal/event"
	"github.com/roomcast/roomcast/internal/names"
)

const (
	maxChannel = 164
	maxUserID  = 128
	// userPrefix starts the channel on which one signed-in user is sent events.
	userPrefix = "#server-to-user-"
)

// Channel is a channel's name, which says what kind it is.
type Channel string

// ChannelOf returns a room's channel, if it has one.
func ChannelOf(room string) (Channel, bool) {
	name, found := strings.CutPrefix(room, names.PusherPrefix)
	return Channel(name), found
}

// Room returns the room that the channel is.
func (c Channel) Room() string { return names.PusherPrefix + string(c) }

// Check says what is wrong with the name.
func (c Channel) Check() error {
	if user, ok := c.User(); ok {
		if err := CheckUser(user); err != nil {
			return err
		}
		return event.AsBadRequest(names.CheckRoom(c.Room()))
	}
	if c == "" || len(c) > maxChannel || strings.ContainsFunc(string(c), isNotInChannel) {
		return event.BadRequest.Errorf("a channel's name has 1 to %d letters, digits and _-=@,.; and %.200q does not", maxChannel, c)
	}
	return nil
}

func isNotInChannel(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("_-=@,.;", r)
}

// User returns the user whose own channel this is.
func (c Channel) User() (id string, isOwn bool) { return strings.CutPrefix(string(c), userPrefix) }

// IsPresence reports whether its subscribers are members, who see each other.
func (c Channel) IsPresence() bool { return strings.HasPrefix(string(c), "presence-") }

// IsSigned reports whether a subscription needs the backend's signature.
func (c Channel) IsSigned() bool { return strings.HasPrefix(string(c), "private-") || c.IsPresence() }

// IsEncrypted reports whether its events' data is only for the backend and the clients to read.
func (c Channel) IsEncrypted() bool { return strings.HasPrefix(string(c), "private-encrypted-") }

// IsCache reports whether a new subscriber gets its last event.
func (c Channel) IsCache() bool {
	for _, prefix := range [...]string{"cache-", "private-cache-", "private-encrypted-cache-", "presence-cache-"} {
		if strings.HasPrefix(string(c), prefix) {
			return true
		}
	}
	return false
}

// CheckUser says what is wrong with the id of a user or member.
func CheckUser(id string) error {
	if utf8.RuneCountInString(id) > maxUserID {
		return event.BadRequest.Errorf("a user id has at most %d characters", maxUserID)
	}
	return event.AsBadRequest(names.CheckNamedUser(id))
}

// Socket is a connection's id, which clients see as two numbers with a dot between them.
// Zero is no connection.
type Socket uint64

const socketPartBits = event.TagBits / 2

// NewSocket returns a random id. The backend's signatures hold for one id, so it must not
// come again after a restart, as a counter would.
func NewSocket() Socket { return Socket(1 + rand.Uint64N(1<<event.TagBits-1)) }

func (s Socket) String() string {
	return strconv.FormatUint(uint64(s>>socketPartBits), 10) + "." + strconv.FormatUint(uint64(s&(1<<socketPartBits-1)), 10)
}

// ParseSocket returns zero for a well-formed id that no connection can have.
func ParseSocket(text string) (Socket, error) {
	left, right, _ := strings.Cut(text, ".")
	if !isDigits(left) || !isDigits(right) {
		return 0, event.BadRequest.Errorf(`"socket_id" must look like 123.456, and %.50q does not`, text)
	}
	high, highErr := strconv.ParseUint(left, 10, socketPartBits)
	low, lowErr := strconv.ParseUint(right, 10, socketPartBits)
	if highErr != nil || lowErr != nil {
		return 0, nil
	}
	return Socket(high<<socketPartBits | low), nil
}

func isDigits(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }
