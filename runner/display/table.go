package display

import (
	"slices"
	"strings"
)

// Cell is a piece of a table. Its text may be anything: tables escape it.
type Cell struct {
	Text  string
	Style Style
}

// Cells makes plain cells.
func Cells(texts ...string) []Cell {
	cells := make([]Cell, len(texts))
	for i, text := range texts {
		cells[i].Text = text
	}
	return cells
}

const (
	gap = 2
	// narrowest is how far a column may be shortened.
	narrowest = 8
)

// Table lays rows out under headings. On a terminal, it shortens the widest
// columns until the lines fit.
func (s Screen) Table(headings []string, rows [][]Cell) string {
	head := Cells(headings...)
	for i := range head {
		head[i].Style = Bold
	}
	rows = append([][]Cell{head}, rows...)
	widths, total := make([]int, len(headings)), gap*(len(headings)-1)
	for _, row := range rows {
		for i := range row {
			row[i].Text = Escape(row[i].Text)
			widths[i] = max(widths[i], Width(row[i].Text))
		}
	}
	for i := range widths {
		if s.Columns > 0 {
			widths[i] = min(widths[i], s.Columns)
		}
		total += widths[i]
	}
	for ; s.Columns > 0 && total > s.Columns && slices.Max(widths) > narrowest; total-- {
		widths[slices.Index(widths, slices.Max(widths))]--
	}
	var out strings.Builder
	for _, row := range rows {
		padding := 0
		for i, cell := range row {
			text := Fit(cell.Text, widths[i])
			if text != "" {
				out.WriteString(strings.Repeat(" ", padding) + s.Paint(cell.Style, text))
				padding = 0
			}
			padding += widths[i] - Width(text) + gap
		}
		out.WriteByte('\n')
	}
	return out.String()
}

// Field is a labelled value.
type Field struct {
	Label string
	Cell
}

// Fields lays out those fields that have a value, one below the other. On a
// terminal it wraps them, and so hides nothing.
func (s Screen) Fields(fields []Field) string {
	indent := 0
	for _, field := range fields {
		indent = max(indent, len(field.Label)+gap)
	}
	var out strings.Builder
	for _, field := range fields {
		if field.Text == "" {
			continue
		}
		label, lines := field.Label, []string{Escape(field.Text)}
		if s.Columns > 0 {
			lines = Wrap(lines[0], max(s.Columns-indent, narrowest))
		}
		for _, line := range lines {
			out.WriteString(s.Paint(Bold, label) + strings.Repeat(" ", indent-len(label)) + s.Paint(field.Style, line) + "\n")
			label = ""
		}
	}
	return out.String()
}
