package wsconn

// route serves some paths of a listener with settings of their own.
type route struct {
	serves   func(path string) bool
	settings *settings
}

// settingsFor picks the settings for a request, among those of the listener and its routes.
func (s *settings) settingsFor(r Request) *settings {
	for _, other := range s.routes {
		if other.serves(string(r.path())) {
			return other.settings
		}
	}
	return s
}
