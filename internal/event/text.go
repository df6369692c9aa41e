package event

// Text names the text that a stored message has had since one of its records.
type Text struct {
	Room, User string
	// Target is the message's cursor, and Cursor is that or an edit's.
	Target, Cursor string
}
