package main

import (
	"bytes"
	"fmt"
	"html"
	"os"
	"slices"
)

// The chart's measures, in pixels.
const (
	margin      = 20
	labelWidth  = 250
	panelWidth  = 220
	longestBar  = 160
	chartTop    = 112
	lineHeight  = 36
	barHeight   = 16
	chartFooter = 40
)

const (
	metColour    = "#1f6fb5"
	missedColour = "#e08a1e"
	inkColour    = "#1f2328"
	greyColour   = "#656d76"
)

// drawChart draws a panel for each number of callers, and a line for each headline
// that has a target in all of them.
func drawChart(path, machine string, headlines []*headline) error {
	headlines = slices.DeleteFunc(slices.Clone(headlines), func(h *headline) bool {
		return slices.ContainsFunc(allCallers, func(callers int) bool { return h.target[callers] == 0 })
	})
	var c canvas
	width, bottom := 2*margin+labelWidth+len(allCallers)*panelWidth, chartTop+len(headlines)*lineHeight
	fmt.Fprintf(&c, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" width="%[1]d" height="%[2]d" font-family="Helvetica, Arial, sans-serif">`+"\n",
		width, bottom+chartFooter)
	c.box(0, 0, width, bottom+chartFooter, "#fff")
	c.text(margin, 34, 18, inkColour, "Onceward's calls a second, as a multiple of each peer's")
	c.legend(60)
	for i, h := range headlines {
		y := chartTop + i*lineHeight
		if i%2 == 0 {
			c.box(margin/2, y, width-margin, lineHeight, "#f3f5f7")
		}
		c.text(margin, y+15, 13, inkColour, h.row)
		c.text(margin, y+30, 11, greyColour, "against "+h.peer)
	}
	for i, callers := range allCallers {
		c.panel(margin+labelWidth+i*panelWidth, callers, headlines)
	}
	c.text(margin, bottom+26, 11, greyColour, machine+". Each panel has its own scale.")
	c.WriteString("</svg>\n")
	return os.WriteFile(path, c.Bytes(), 0o644)
}

type canvas struct{ bytes.Buffer }

func (c *canvas) legend(y int) {
	x := margin
	for _, key := range []struct {
		width         int
		colour, label string
	}{{14, metColour, "target met"}, {14, missedColour, "target missed"}, {2, inkColour, "the target"}, {1, greyColour, "the peer's speed (1×)"}} {
		c.box(x, y-11, key.width, 14, key.colour)
		c.text(x+key.width+6, y, 12, greyColour, key.label)
		x += 130
	}
}

func (c *canvas) panel(left, callers int, headlines []*headline) {
	largest := 1.0
	for _, h := range headlines {
		largest = max(largest, h.ratio[callers], h.target[callers])
	}
	pixels := func(ratio float64) int { return int(ratio / largest * longestBar) }

	title := fmt.Sprintf("%d callers", callers)
	if callers == 1 {
		title = "1 caller"
	}
	c.text(left, chartTop-22, 14, inkColour, title)
	c.text(left+pixels(1)-6, chartTop-6, 11, greyColour, "1×")
	c.box(left+pixels(1), chartTop-3, 1, len(headlines)*lineHeight+3, greyColour)
	for i, h := range headlines {
		ratio, measured := h.ratio[callers]
		if !measured {
			continue
		}
		y, target, colour := chartTop+i*lineHeight+(lineHeight-barHeight)/2, h.target[callers], metColour
		if ratio < target {
			colour = missedColour
		}
		c.box(left, y, pixels(ratio), barHeight, colour)
		c.box(left+pixels(target)-1, y-4, 2, barHeight+8, inkColour)
		c.text(left+pixels(max(ratio, target, 1))+6, y+12, 12, inkColour, number(ratio)+"×")
	}
}

func (c *canvas) box(x, y, width, height int, colour string) {
	fmt.Fprintf(c, `<rect x="%d" y="%d" width="%d" height="%d" fill="%s"/>`+"\n", x, y, width, height, colour)
}

func (c *canvas) text(x, y, size int, colour, text string) {
	fmt.Fprintf(c, `<text x="%d" y="%d" font-size="%d" fill="%s">%s</text>`+"\n", x, y, size, colour, html.EscapeString(text))
}
