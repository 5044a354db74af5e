package main

import (
	"fmt"
	"strings"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	tables "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/text"
)

// addMarkdown adds a page of the docs. Its title gives way to "Description".
func (p *page) addMarkdown(source []byte) error {
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	for _, block := range children(document) {
		switch block := block.(type) {
		case *ast.Heading:
			switch title := string(block.Lines().Value(source)); block.Level {
			case 1:
				p.heading("Description")
			case 2:
				p.heading(title)
			default:
				p.WriteString(".SS " + inline(block, source) + "\n")
			}
		case *ast.Paragraph:
			p.paragraph(inline(block, source))
		case *ast.FencedCodeBlock:
			p.verbatim(string(block.Lines().Value(source)))
		case *ast.List:
			for _, item := range children(block) {
				p.WriteString(".IP \\(bu 2\n" + inline(item, source) + "\n")
			}
		case *tables.Table:
			p.addTable(block, source)
		default:
			return fmt.Errorf("a %s has no form in a man page", block.Kind())
		}
	}
	return nil
}

// addTable makes a definition of each row, since a terminal is too narrow for
// columns of prose. The first cell is the term, and the last explains it.
func (p *page) addTable(table *tables.Table, source []byte) {
	rows := children(table)
	headings := children(rows[0])
	for _, row := range rows[1:] {
		cells := children(row)
		last := len(cells) - 1
		meaning := inline(cells[last], source)
		for i := 1; i < last; i++ {
			if value := inline(cells[i], source); value != "" {
				meaning += "\n.br\n" + inline(headings[i], source) + ": " + value
			}
		}
		p.definition(inline(cells[0], source), meaning)
	}
}

// inline returns the text within a node, as roff.
func inline(parent ast.Node, source []byte) (roff string) {
	for _, node := range children(parent) {
		switch node := node.(type) {
		case *ast.Text:
			roff += escape(string(node.Value(source)))
			if node.SoftLineBreak() {
				roff += "\n"
			}
		case *ast.CodeSpan, *ast.Emphasis:
			roff += bold(inline(node, source))
		case *ast.Link:
			roff += inline(node, source)
			if file, _, _ := strings.Cut(string(node.Destination), "#"); file != "" {
				roff += escape(" (" + file + ")")
			}
		default:
			roff += inline(node, source)
		}
	}
	return roff
}

func children(parent ast.Node) (nodes []ast.Node) {
	for node := parent.FirstChild(); node != nil; node = node.NextSibling() {
		nodes = append(nodes, node)
	}
	return nodes
}
