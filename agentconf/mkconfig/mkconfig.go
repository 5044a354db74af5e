// Package mkconfig writes a first configuration from a list of hosts and a
// directory of agents.
package mkconfig

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"example.org/unit-runner/agentconf"
)

// DefaultRemote never asks for a password, since nobody would answer.
const DefaultRemote = "ssh -o BatchMode=yes %h %s"

const localhost = "localhost"

// Request says what to write.
type Request struct {
	Dir       string   // of the agents; may be empty
	Hosts     []string // NAME or NAME=CPUS; none for localhost
	CPUs      int      // of a host that states none; 0 for this machine's
	Remote    string   // how to run %s on host %h
	Scheduler bool     // the scheduler format, and not YAML
	Warm      bool     // the agents speak the line protocol
}

type host struct {
	name  string
	slots int
}

type agent struct {
	name     string
	commands [][]string // by host
}

// Write returns a configuration that is known to load, and a note on each
// executable that it leaves out.
func Write(r Request) (text string, skipped []string, err error) {
	hosts, err := r.hosts()
	if err != nil {
		return "", nil, err
	}
	remote, err := agentconf.SplitWords(cmp.Or(r.Remote, DefaultRemote))
	if err != nil {
		return "", nil, fmt.Errorf("the remote command: %w", err)
	}
	if strings.Count(strings.Join(remote, " "), "%s") != 1 {
		return "", nil, errors.New("the remote command needs one %s, for the agent (as in " + DefaultRemote + ")")
	}
	if !isText(r.Dir + strings.Join(remote, " ")) {
		return "", nil, errors.New("the directory and the remote command must be printable UTF-8")
	}
	paths, skipped, err := findAgents(r.Dir)
	if err != nil {
		return "", skipped, err
	}
	agents := make([]agent, len(paths))
	for i, path := range paths {
		agents[i].name = filepath.Base(path)
		for _, h := range hosts {
			agents[i].commands = append(agents[i].commands, commandOn(h.name, path, remote))
		}
	}
	name, write := "agents.yaml", writeYAML
	if r.Scheduler {
		name, write = "scheduler.conf", writeScheduler
	}
	text = write(hosts, agents, r.Warm)
	if _, err := agentconf.Parse([]agentconf.File{{Name: name, Data: []byte(text)}}, agentconf.Options{}); err != nil {
		return "", skipped, fmt.Errorf("the result would not load: %w", err)
	}
	return text, skipped, nil
}

func isText(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) })
}

func (r Request) hosts() (hosts []host, err error) {
	if len(r.Hosts) == 0 {
		r.Hosts = []string{localhost}
	}
	for _, text := range r.Hosts {
		name, cpus, stated := strings.Cut(text, "=")
		if !stated {
			cpus = strconv.Itoa(cmp.Or(r.CPUs, runtime.NumCPU()))
		}
		slots, err := agentconf.ParseSlots(cpus)
		if err != nil {
			return nil, fmt.Errorf("the CPUs of host %q: %w", name, err)
		}
		if err := agentconf.CheckName("host", name); err != nil {
			return nil, err
		}
		if slices.ContainsFunc(hosts, func(h host) bool { return h.name == name }) {
			return nil, fmt.Errorf("host %q is given twice", name)
		}
		hosts = append(hosts, host{name, slots})
	}
	return hosts, nil
}

// findAgents returns the absolute paths of a directory's executables.
func findAgents(dir string) (paths, skipped []string, err error) {
	if dir == "" {
		return nil, nil, nil
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, nil, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, nil, err
	}
	for _, entry := range entries {
		name, path := entry.Name(), filepath.Join(dir, entry.Name())
		if agentconf.IsLeftover(name) || name == "engine-shell" || name == "foss-scheduler" {
			continue
		}
		info, err := os.Stat(path)
		if err == nil && (!info.Mode().IsRegular() || info.Mode()&0o111 == 0) {
			continue
		}
		if err = cmp.Or(err, agentconf.CheckName("agent", name)); err != nil {
			skipped = append(skipped, err.Error())
		} else {
			paths = append(paths, path)
		}
	}
	if len(paths) == 0 {
		return nil, skipped, fmt.Errorf("%s holds no agent (an agent is an executable file)", dir)
	}
	return paths, skipped, nil
}

func commandOn(host, path string, remote []string) []string {
	if host == localhost {
		return []string{path}
	}
	fill := strings.NewReplacer("%h", host, "%s", agentconf.QuoteWords([]string{path}))
	command := make([]string, len(remote))
	for i, word := range remote {
		command[i] = fill.Replace(word)
	}
	return command
}
