package event

// The sizes of a page of any list. A larger limit is cut.
const (
	defaultLimit = 100
	maxLimit     = 1000
)

// PageSize returns how many items a page has for the limit that was asked for.
func PageSize(limit int) int {
	if limit <= 0 {
		return defaultLimit
	}
	return min(limit, maxLimit)
}

// Page is part of a list.
type Page[T any] struct {
	Items []T
	// Next is the After of the following page; empty on the last.
	Next string
	// Missing names the nodes that did not answer, whose items are not here.
	Missing []string
}

// CutPage makes a page of sorted items, of which there may be more than limit.
func CutPage[T any](items []T, limit int, key func(T) string, missing []string) Page[T] {
	if len(items) <= limit {
		return Page[T]{Items: items, Missing: missing}
	}
	return Page[T]{Items: items[:limit], Next: key(items[limit-1]), Missing: missing}
}
