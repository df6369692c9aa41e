package access

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/roomcast/roomcast/internal/event"
)

// Slots says which of a room's slots a client with the right to write may set.
type Slots string

// The choices. The empty one is BackendSlots.
const (
	BackendSlots Slots = "backend"
	OwnSlot      Slots = "own"
	AnySlot      Slots = "any"
)

// UnmarshalText ignores case and outer spaces.
func (s *Slots) UnmarshalText(text []byte) error {
	*s = Slots(strings.ToLower(strings.TrimSpace(string(text))))
	if !slices.Contains([]Slots{BackendSlots, OwnSlot, AnySlot}, *s) {
		return fmt.Errorf("%q is not one of backend, own and any", text)
	}
	return nil
}

// CheckSlot refuses a slot that a room's rule does not let a user set. The user needs the right to write as well.
func (rs Rules) CheckSlot(user, room, slot string) error {
	switch rule, _ := rs.find(room); {
	case rs.Open, rule.Slots == AnySlot, rule.Slots == OwnSlot && slot == user:
		return nil
	case rule.Slots == OwnSlot:
		return event.Forbidden.Errorf("in room %q a client may set only the slot that is named as its user", room)
	}
	return event.Forbidden.Errorf(`only the backend may set slots in room %q; see the rule's key "slots"`, room)
}

// StateTTL returns how long a room's slots keep a value, or zero for as long as it is not replaced.
func (rs Rules) StateTTL(room string) time.Duration {
	rule, _ := rs.find(room)
	return rule.StateTTL
}
