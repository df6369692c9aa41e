package access

// ShowsStatus reports whether a room shows its users' statuses.
func (rs Rules) ShowsStatus(room string) bool {
	rule, _ := rs.find(room)
	return rule.Status || rs.isOpen(room)
}
