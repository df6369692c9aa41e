package report

import (
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Table is a heading row and the rows below it, all of one length.
type Table struct {
	Title string
	// Labels is how many of the first columns hold text. The rest hold figures.
	Labels int
	Rows   [][]string
}

// Add appends a row.
func (t *Table) Add(cells ...string) { t.Rows = append(t.Rows, cells) }

// Print writes Markdown that lines up in a terminal too, or nothing if the
// table has no figures.
func (t *Table) Print(w io.Writer) {
	if len(t.Rows) < 2 || len(t.Rows[0]) <= t.Labels {
		return
	}
	widths := make([]int, len(t.Rows[0]))
	for _, row := range t.Rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell), 3)
		}
	}
	rule := make([]string, len(widths))
	for i, width := range widths {
		if rule[i] = strings.Repeat("-", width); i < t.Labels {
			widths[i] = -width // fmt pads on the right
		} else {
			rule[i] = rule[i][1:] + ":"
		}
	}
	fmt.Fprintf(w, "### %s\n\n", t.Title)
	for _, row := range append([][]string{t.Rows[0], rule}, t.Rows[1:]...) {
		for i, cell := range row {
			fmt.Fprintf(w, "| %*s ", widths[i], cell)
		}
		fmt.Fprintln(w, "|")
	}
	fmt.Fprintln(w)
}

// Figure shows three significant digits, or a large number whole.
func Figure(value float64) string {
	switch size := math.Abs(value); {
	case size >= 99.95 || size == 0:
		return Count(int(math.Round(value)))
	case size >= 9.995:
		return strconv.FormatFloat(value, 'f', 1, 64)
	case size >= 0.9995:
		return strconv.FormatFloat(value, 'f', 2, 64)
	default:
		return strconv.FormatFloat(value, 'f', 3, 64)
	}
}

// Count separates thousands.
func Count(n int) string {
	switch {
	case n < 0:
		return "-" + Count(-n)
	case n < 1000:
		return strconv.Itoa(n)
	default:
		return fmt.Sprintf("%s,%03d", Count(n/1000), n%1000)
	}
}
