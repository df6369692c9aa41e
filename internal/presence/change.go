package presence

import (
	"bytes"
	"iter"
)

// change is a user's first connection to a room on one node, or the end of the
// last. Nodes send it as a line: "+user\tinfo" or "-user". Neither a user id nor
// compact JSON can hold a tab or a line break.
type change struct {
	user, info string
	present    bool
}

func (c change) appendTo(lines []byte) []byte {
	if !c.present {
		return append(append(append(lines, '-'), c.user...), '\n')
	}
	lines = append(append(append(lines, '+'), c.user...), '\t')
	return append(append(lines, c.info...), '\n')
}

func parseChanges(lines []byte) iter.Seq[change] {
	return func(yield func(change) bool) {
		for line := range bytes.Lines(lines) {
			user, info, _ := bytes.Cut(bytes.TrimSuffix(line[1:], []byte("\n")), []byte("\t"))
			if !yield(change{string(user), string(info), line[0] == '+'}) {
				return
			}
		}
	}
}
