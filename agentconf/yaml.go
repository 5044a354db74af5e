package agentconf

import (
	"slices"
	"strings"
)

const (
	limitKeys = "max_queue max_output keep max_disk"
	topKeys   = "agents hosts resources user " + limitKeys
)

func (l *loader) readYAML(text string) {
	root := l.parseYAML(text)
	if root == nil {
		return
	}
	fields := l.keywords(field{at: l.at(root.Line), value: root}, "agents: {scan: {command: /bin/scan}}")
	// The default account holds for the whole file, wherever it is written.
	if i := slices.IndexFunc(fields, func(f field) bool { return f.key == "user" }); i >= 0 {
		set(l, fields[i], &l.user, parseUser)
	}
	for _, f := range fields {
		switch {
		case f.key == "user", strings.HasPrefix(f.key, "x-"): // x- keys hold anchors
		case f.key == "hosts":
			for _, host := range l.entries(f, "localhost: {slots: 4}") {
				l.readHost(host)
			}
		case f.key == "agents":
			for _, agent := range l.entries(f, "scan: {command: /bin/scan}") {
				l.readAgent(agent)
			}
		case f.key == "resources":
			for _, resource := range l.entries(f, "index: {recover: /bin/repair}") {
				l.readResource(resource)
			}
		case hasWord(limitKeys, f.key):
			l.readLimit(f)
		default:
			l.unknownKey(f, topKeys)
		}
	}
}

func (l *loader) readLimit(f field) {
	switch {
	case l.dropIn:
		l.report(f.at, f.key+" cannot be set in a drop-in", "move it to the main file")
	case f.key == "max_queue":
		set(l, f, &l.config.MaxQueue, count(1, maxCount))
	case f.key == "max_output":
		set(l, f, &l.config.MaxOutput, positive(ParseSize))
	case f.key == "max_disk":
		set(l, f, &l.config.MaxDisk, positive(ParseSize))
	case f.key == "keep":
		set(l, f, &l.config.Keep, positive(ParseDuration))
	}
}

func (l *loader) readHost(entry field) {
	host := Host{Name: entry.key, Slots: l.options.CPUs, Urgent: defaultUrgent}
	for _, f := range l.keywords(entry, "{slots: 4, urgent: 1}") {
		switch f.key {
		case "slots":
			set(l, f, &host.Slots, ParseSlots)
		case "urgent":
			set(l, f, &host.Urgent, count(0, maxSlots))
		default:
			l.unknownKey(f, "slots urgent")
		}
	}
	l.addHost(host, entry.at)
}

func (l *loader) readAgent(entry field) {
	d := l.newDraft(entry.key, entry.at)
	l.readKeys(d, entry, "command", agentKeys)
	l.finish(d)
	l.addAgent(d)
}

func (l *loader) readResource(entry field) {
	d := l.newDraft(entry.key, entry.at)
	d.program.Timeout = defaultRecoverTimeout
	l.readKeys(d, entry, "recover", resourceKeys)
	if d.program.Timeout == 0 {
		l.report(d.given["timeout"], "timeout: must be more than 0", "every user of the resource waits for its recovery")
	}
	l.check(entry.at, "", CheckName("resource", entry.key))
	if first := l.resources.byName[entry.key]; first != nil {
		l.redefined("resource", entry.key, entry.at, first.program.At)
	} else {
		l.resources.add(entry.key, d)
	}
}

// readKeys fills a draft from a mapping, whose command is under commandKey.
func (l *loader) readKeys(d *draft, entry field, commandKey, known string) {
	before := len(l.problems)
	fields := l.keywords(entry, commandKey+": /path/to/program")
	for _, f := range fields {
		if hasWord(known, f.key) {
			l.setKey(d, f)
		} else {
			l.unknownKey(f, known)
		}
	}
	if malformed := fields == nil && len(l.problems) > before; !malformed && !d.has(commandKey) {
		l.report(entry.at, quote(entry.key)+" has no "+commandKey, "add "+commandKey+": /path/to/program")
	}
}

// hasWord reports whether word is in a list that is separated by spaces.
func hasWord(list, word string) bool {
	for candidate := range strings.SplitSeq(list, " ") {
		if candidate == word {
			return true
		}
	}
	return false
}
