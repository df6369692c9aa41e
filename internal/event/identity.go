package event

// Cause is why a member has to go.
type Cause uint8

// The causes.
const (
	// Starting and Draining mean that this node takes no clients just now.
	Starting Cause = iota + 1
	Draining
	Banned
	Kicked
	// Revoked refuses a token. Clients that are connected with it are Kicked.
	Revoked
)

// Dismissal is also the error with which a member is not admitted.
type Dismissal struct {
	Cause  Cause
	Reason string
}

func (d Dismissal) Error() string { return d.Reason }

// Identity is who a client is.
type Identity struct {
	User string
	// Info is compact JSON that is shown in presence, or empty.
	Info string
	// IssuedAt is when its token was made, in Unix seconds; zero if that is unknown.
	IssuedAt int64
}
