package hub

// The dialects, as listings name them.
const (
	Native = "native"
	// Pusher's clients get only the events of channels that they have subscribed to.
	Pusher = "pusher"
	SSE    = "sse"
)

// Speaker is a [Member] that names its dialect. Any other counts as [Native].
type Speaker interface{ Dialect() string }

// Dialect returns the protocol that the client speaks.
func (c *Client) Dialect() string {
	if speaker, ok := c.member.(Speaker); ok {
		return speaker.Dialect()
	}
	return Native
}
