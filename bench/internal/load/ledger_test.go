package load

import (
	"bytes"
	"cmp"
	"errors"
	"testing"
)

func TestLedger(t *testing.T) {
	// Messages 0 and 1 are from a, and 2 is from b. Message 3 is for another room.
	const altered, foreign, size = -1, 3, 64
	for name, c := range map[string]struct {
		a, b        []int
		err         error
		outstanding int
	}{
		"in order":              {a: []int{0, 1, 2}, b: []int{0, 1, 2}},
		"senders interleave":    {a: []int{0, 2, 1}, b: []int{0, 2, 1}},
		"the last is lost":      {a: []int{0, 1, 2}, b: []int{0, 1}, outstanding: 1},
		"lost to everyone":      {a: []int{1, 2}, b: []int{1, 2}, outstanding: 2},
		"lost to one":           {a: []int{0, 1, 2}, b: []int{0, 2}, err: errMisordered},
		"members disagree":      {a: []int{0, 1, 2}, b: []int{0, 2, 1}, err: errMisordered},
		"sender overtaken":      {a: []int{1, 0, 2}, b: []int{1, 0, 2}, err: errMisordered},
		"doubled":               {a: []int{0, 0, 1, 2}, b: []int{0, 1, 2}, err: errDuplicated},
		"doubled after all had": {a: []int{0, 1, 2}, b: []int{0, 1, 2, 2}, err: errDuplicated},
		"altered":               {a: []int{0, 1, 2}, b: []int{altered, 1, 2}, err: errAltered},
		"wrong room":            {a: []int{0, 1, 2, foreign}, b: []int{0, 1, 2}, err: errForeign},
	} {
		t.Run(name, func(t *testing.T) {
			var l ledger
			var a, b, outsider member
			room, other := &Room{}, &Room{}
			room.admit(&a, nil)
			room.admit(&b, nil)
			other.admit(&outsider, nil)
			for _, from := range []*member{&a, &a, &b, &outsider} {
				l.record(from.latest, size)
			}
			var first error
			receive := func(to *member, ids ...int) {
				for _, id := range ids {
					data := Payload(max(0, id), size)
					if id == altered {
						data[size-3]++
					}
					delivery, err := l.deliver(to, bytes.Join([][]byte{[]byte(`{"data":`), data, []byte("}")}, nil))
					if first = cmp.Or(first, err); !delivery {
						t.Errorf("message %d was not taken for a delivery", id)
					}
				}
			}
			receive(&a, c.a...)
			receive(&b, c.b...)
			receive(&outsider, foreign)
			if !errors.Is(first, c.err) || first == nil && l.outstanding != c.outstanding {
				t.Errorf("got %v with %d outstanding, want %v with %d", first, l.outstanding, c.err, c.outstanding)
			}
		})
	}
}
