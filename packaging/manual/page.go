package main

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"example.org/unit-runner/runner/version"
)

// page is a man page, in roff.
type page struct {
	bytes.Buffer
	file string
}

func newPage(name string, section int, summary string) *page {
	date := time.Now()
	if epoch, err := strconv.ParseInt(os.Getenv("SOURCE_DATE_EPOCH"), 10, 64); err == nil {
		date = time.Unix(epoch, 0)
	}
	p := &page{file: fmt.Sprint(name, ".", section)}
	fmt.Fprintf(p, ".TH %s %d %s \"unit-runner %s\" \"Job runner\"\n", escape(strings.ToUpper(name)), section, date.UTC().Format(time.DateOnly), version.Number)
	p.WriteString(".nr HY 0\n.nh\n.ad l\n") // a hyphenated option or path cannot be pasted
	p.heading("Name")
	p.WriteString(escape(name+" - "+summary) + "\n")
	return p
}

// escape keeps roff from reading text as requests, or making it typographic.
func escape(text string) string {
	var out strings.Builder
	for i, r := range text {
		switch special := map[rune]string{'\\': `\e`, '-': `\-`, '\'': `\(aq`, '"': `\(dq`, '`': `\(ga`, '^': `\(ha`, '~': `\(ti`}[r]; {
		case special != "":
			out.WriteString(special)
		case r == '.' && (i == 0 || text[i-1] == '\n'):
			out.WriteString(`\&.`)
		default:
			out.WriteRune(r)
		}
	}
	return out.String()
}

func bold(roff string) string { return `\fB` + roff + `\fR` }

func (p *page) heading(text string) { p.WriteString(".SH " + escape(strings.ToUpper(text)) + "\n") }

func (p *page) paragraph(roff string) { p.WriteString(".PP\n" + roff + "\n") }

func (p *page) definition(termRoff, roff string) {
	p.WriteString(".TP\n" + termRoff + "\n" + roff + "\n")
}

func (p *page) verbatim(text string) {
	p.paragraph(".EX\n" + escape(strings.TrimRight(text, "\n")) + "\n.EE")
}

func (p *page) seeAlso(pages ...string) {
	p.heading("See also")
	p.paragraph(escape(strings.Join(pages, ", ")))
	p.paragraph(escape("The full manual is in /usr/share/doc/unit-runner/docs/."))
}
