// Command manual writes the man pages: one from the help of each program and
// subcommand, and one from the page about the configuration.
//
//	manual BIN-DIR CONFIGURATION.md OUT-DIR < SYNOPSES
//
// Each line of SYNOPSES is the first sentence of a program's package comment:
// "Command NAME does this."
package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "manual:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) != 3 {
		return errors.New("usage: manual BIN-DIR CONFIGURATION.md OUT-DIR < SYNOPSES")
	}
	binDir, configuration, outDir := args[0], args[1], args[2]
	markdown, err := os.ReadFile(configuration)
	if err != nil {
		return err
	}
	config := newPage("runner-agents", 5, "the configuration of runner: agents, hosts and limits")
	if err := config.addMarkdown(markdown); err != nil {
		return fmt.Errorf("%s: %w", configuration, err)
	}
	config.seeAlso("runner(1)", "runner-check(1)", "runner-reload(1)")
	pages := []*page{config}

	synopses := bufio.NewScanner(os.Stdin)
	for synopses.Scan() {
		words := strings.SplitN(synopses.Text(), " ", 3)
		if len(words) < 3 || words[0] != "Command" {
			return fmt.Errorf("the package comment %q should start with \"Command NAME\"", synopses.Text())
		}
		more, err := helpPages(binDir, words[1:2], strings.TrimPrefix(strings.TrimSuffix(words[2], "."), "is "))
		if err != nil {
			return err
		}
		pages = append(pages, more...)
	}

	err = errors.Join(synopses.Err(), os.MkdirAll(outDir, 0o755))
	for _, p := range pages {
		err = errors.Join(err, os.WriteFile(filepath.Join(outDir, p.file), p.Bytes(), 0o644))
	}
	return err
}
