package presence

import (
	"bytes"
	"fmt"
	"iter"
	"strconv"
	"strings"
)

// change is a user's first connection to a room on one node, or the end of the
// last. Nodes send it as a line: "+user\tinfo" or "-user". Neither a user id nor
// compact JSON can hold a tab or a line break.
//
// If a user has details, "=\tstatus's time\tinfo's time\tstatus" comes on the line before, and
// both lines are sent again when they change. The first release takes them for the leaving of a
// user with an empty id and the arrival of one who is there already, and so ignores both.
type change struct {
	user, info string
	present    bool
	details
	// update is set in a roster's report that a user who stays has a new status or info.
	update bool
}

func (c change) appendTo(lines []byte) []byte {
	if !c.present {
		return append(append(append(lines, '-'), c.user...), '\n')
	}
	if c.details != (details{}) {
		lines = fmt.Appendf(lines, "=\t%d\t%d\t%s\n", c.status.At, c.infoAt, c.status.Value)
	}
	lines = append(append(append(lines, '+'), c.user...), '\t')
	return append(append(lines, c.info...), '\n')
}

func parseChanges(lines []byte) iter.Seq[change] {
	return func(yield func(change) bool) {
		var next details
		for line := range bytes.Lines(lines) {
			user, rest, _ := bytes.Cut(bytes.TrimSuffix(line[1:], []byte("\n")), []byte("\t"))
			if line[0] == '=' {
				next = parseDetails(string(rest))
				continue
			}
			if !yield(change{user: string(user), info: string(rest), present: line[0] == '+', details: next}) {
				return
			}
			next = details{}
		}
	}
}

// parseDetails ignores any fields that a later release adds.
func parseDetails(text string) (d details) {
	if fields := strings.Split(text, "\t"); len(fields) >= 3 {
		d.status.At, _ = strconv.ParseInt(fields[0], 10, 64)
		d.infoAt, _ = strconv.ParseInt(fields[1], 10, 64)
		d.status.Value = fields[2]
	}
	return d
}
