package event

// Policy is how one room is kept.
type Policy struct {
	// History stores its messages, if the bus stores any.
	History bool
	// Presence lets members see who is there.
	Presence bool
}
