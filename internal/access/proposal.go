package access

// The actions of a [Proposal].
const (
	Publish Action = "publish"
	Edit    Action = "edit"
)

// Content is a message's data.
type Content struct {
	Data []byte
	// Binary says that Data is bytes, and not JSON.
	Binary bool
}

// Proposal is a publish or an edit that a client has the right to make, as the publish hook is told of it.
type Proposal struct {
	Action     Action
	User, Room string
	Content
	// These are empty unless the request has them.
	Key, Slot, Target string
	Volatile          bool
}

// HasPublishHook reports whether clients' publishes and edits in a room go to the backend
// first. Neither a grant nor --dev gets round that.
func (rs Rules) HasPublishHook(room string) bool {
	r, _ := rs.find(room)
	return r.PublishHook
}
