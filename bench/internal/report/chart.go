package report

import (
	"bytes"
	"fmt"
	"html"
)

// Panel is one bar chart, with a scale of its own that starts at zero.
type Panel struct {
	Title, Unit string
	Bars        []Bar
}

// Bar is one server's figure.
type Bar struct {
	Label     string
	Value     float64
	Highlight bool
}

// The chart's measures, in pixels.
const (
	panelsPerRow = 2
	margin       = 20
	labelWidth   = 190
	barWidth     = 190
	valueWidth   = 70
	panelWidth   = labelWidth + barWidth + valueWidth
	headHeight   = 42
	barPitch     = 20
	barHeight    = 14
)

// Chart draws the panels as an SVG image. It has a background of its own, so
// that it reads on a dark page too.
func Chart(title string, panels []Panel) []byte {
	var body bytes.Buffer
	top, bottom := margin, margin
	for i, panel := range panels {
		if i%panelsPerRow == 0 {
			top = bottom
		}
		fmt.Fprintf(&body, "<g transform=\"translate(%d %d)\">\n", margin+i%panelsPerRow*panelWidth, top)
		panel.draw(&body)
		body.WriteString("</g>\n")
		bottom = max(bottom, top+headHeight+len(panel.Bars)*barPitch+margin)
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img" font-family="system-ui, sans-serif" font-size="12" fill="#1f2328">
<title>%[3]s</title>
<rect width="100%%" height="100%%" fill="#fff"/>
%[4]s</svg>
`, 2*margin+panelsPerRow*panelWidth, bottom, html.EscapeString(title), body.Bytes())
}

func (p Panel) draw(svg *bytes.Buffer) {
	fmt.Fprintf(svg, "<text y=\"14\" font-size=\"14\" font-weight=\"bold\">%s</text>\n", html.EscapeString(p.Title))
	fmt.Fprintf(svg, "<text y=\"31\" fill=\"#59636e\">%s</text>\n", html.EscapeString(p.Unit))
	var longest float64
	for _, bar := range p.Bars {
		longest = max(longest, bar.Value)
	}
	for i, bar := range p.Bars {
		y, length, colour := headHeight+i*barPitch, 1.0, "#afb8c1"
		if bar.Value > 0 {
			length = max(length, barWidth*bar.Value/longest)
		}
		if bar.Highlight {
			colour = "#0969da"
		}
		baseline := y + barHeight - 3
		fmt.Fprintf(svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`, labelWidth-8, baseline, html.EscapeString(bar.Label))
		fmt.Fprintf(svg, `<rect x="%d" y="%d" width="%.1f" height="%d" fill="%s"/>`, labelWidth, y, length, barHeight, colour)
		fmt.Fprintf(svg, "<text x=\"%.1f\" y=\"%d\">%s</text>\n", labelWidth+length+6, baseline, Figure(bar.Value))
	}
}
