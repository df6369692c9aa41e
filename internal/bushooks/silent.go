package bushooks

import "time"

// Silent returns the nodes that fell silent without a goodbye and have not been heard
// since, with when each was last heard. Package bus sets it.
var Silent func(bus any) map[string]time.Time

// ForgetSilent takes a node off that list. Package bus sets it.
var ForgetSilent func(bus any, name string)
