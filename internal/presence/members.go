package presence

// HasPlaceFor reports whether a user is in the room already, or fewer than most others are. The
// caller must hold the roster, by [Room.Load].
func (r *Room) HasPlaceFor(user string, most int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, present := r.roster.users.Get(user)
	return present || r.roster.users.Len() < most
}

// Snapshot gives take all who are in the room, under the room's lock. So watchers have been
// told of every change that the list shows, and of no later one. The caller must hold the roster.
func (r *Room) Snapshot(take func([]Present)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	users := make([]Present, 0, r.roster.users.Len())
	r.roster.users.Scan(func(user string, v visitor) bool {
		users = append(users, Present{User: user, Info: v.info})
		return true
	})
	take(users)
}
