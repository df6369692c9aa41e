package client

import (
	"encoding/json"
	"time"
)

// Kind says what an [Event] is about. Later releases may add kinds, so ignore those that you do not know.
type Kind string

// The kinds in [Room.Events].
const (
	// KindMessage is a published message. It has a Cursor if it is stored.
	KindMessage Kind = "message"
	// KindEdited gives the message Target new Data.
	KindEdited Kind = "edited"
	// KindDeleted removes the message Target.
	KindDeleted Kind = "deleted"
	// KindPurged removes all earlier messages.
	KindPurged Kind = "purged"
	// KindMark has a newer Cursor for a quiet room. Nothing was missed.
	KindMark Kind = "mark"
	// KindGap says that events may be missing at this point. It is also a kind in [Client.Events].
	KindGap Kind = "gap"
	// KindOnline says that User is in the room.
	KindOnline Kind = "online"
	// KindOffline says that User no longer is.
	KindOffline Kind = "offline"
	// KindStatus says that the Status or Info of User has changed.
	KindStatus Kind = "status"
	// KindState is the value of Slot. Its Data is the JSON null if the slot was cleared.
	KindState Kind = "state"
	// KindSynced follows the room's state, after the join and after each resume.
	KindSynced Kind = "synced"
	// KindLeft says that the gateway has removed the client from the room, for a Reason.
	KindLeft Kind = "left"
)

// The kinds in [Client.Events].
const (
	// KindConnected says that the client has signed in, for the first time or again.
	KindConnected Kind = "connected"
	// KindDisconnected says that it has lost its connection for a Reason, and will reconnect.
	KindDisconnected Kind = "disconnected"
	// KindDirect is a message from the backend to this user.
	KindDirect Kind = "direct"
	// KindJoined says that the backend has added the client to Room. [Client.Join] with
	// no options then gives that room's events from the moment at which it was added.
	KindJoined Kind = "joined"
)

// Event is something that happened in a room, or to the connection. Fields that its
// Kind has no use for are zero. Its slices may be shared, so do not change their bytes.
type Event struct {
	Kind Kind
	Room string
	// User is empty in a message that the backend sent without naming one.
	User string
	// Cursor is the event's position in the room's history, and the id of a stored message.
	Cursor string
	// Target is the cursor of the message that was edited or deleted.
	Target string
	Slot   string
	// Data is JSON exactly as it was published or, with Binary, any bytes.
	Data   []byte
	Binary bool
	// Time is when the gateway accepted it. Edited is set in a message that has been edited since.
	Time, Edited time.Time
	// Confirm says that the backend waits for [Client.Confirm].
	Confirm bool
	// Info and Status are those of User in a presence event.
	Info, Status json.RawMessage
	Reason       string
}

// Member is a user who is in a room.
type Member struct {
	User string
	// Info comes from the user's token, and Status from [Client.SetStatus]. Either may be nil.
	Info, Status json.RawMessage
}
