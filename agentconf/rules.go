package agentconf

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"example.org/unit-runner/coalesce"
)

// finish fills in an agent's defaults that depend on other keys, and refuses
// keys that contradict each other.
func (l *loader) finish(d *draft) {
	if !d.failed("input", "protocol") {
		l.finishProtocol(d)
	}
	if !d.failed("debounce", "max_delay") {
		l.finishDelays(d)
	}
	if d.program.Input != InputArgs {
		return
	}
	head := throughLastArgument(d.script)
	d.program.RemoteShell = RunsSSH(d.program.Command) || scriptRunsSSH(head)
	switch {
	case d.agent.Coalesce == coalesce.ByAgent || d.failed("input", "protocol", "coalesce"):
	case d.script != "" && head == "":
		l.report(d.program.At, "the job's arguments would be dropped, since the command goes to a shell and never uses them",
			`write "$@" where they belong`)
	case d.program.RemoteShell:
		l.report(cmp.Or(d.given["command"], d.program.At), "ssh would let the remote shell interpret the job's arguments",
			"set input to stdin, and read them there")
	}
}

// failed reports whether any of the keys had a bad value. Its default stands
// in, and comparing that with other keys would raise false alarms.
func (d *draft) failed(keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return slices.Contains(d.bad, key) })
}

func (l *loader) finishProtocol(d *draft) {
	p := d.program
	if p.Protocol == ProtocolLine {
		if d.has("input") && p.Input == InputArgs {
			l.report(d.given["input"], "input args contradicts protocol line, whose jobs arrive on standard input",
				"leave input out, or set protocol to exec")
		}
		p.Input = InputStdin
		return
	}
	for key := range strings.SplitSeq(warmKeys, " ") {
		if d.has(key) {
			l.report(d.given[key], key+" has no effect with protocol exec", "set protocol to line, or use timeout")
		}
	}
}

func (l *loader) finishDelays(d *draft) {
	switch agent := &d.agent; {
	case !d.has("max_delay"):
		agent.MaxDelay = max(agent.Debounce, maxDelayInDebounces*min(agent.Debounce, maxDuration/maxDelayInDebounces))
	case !d.has("debounce"):
		l.report(d.given["max_delay"], "max_delay has no effect without debounce", "add debounce, or leave max_delay out")
	case agent.MaxDelay < agent.Debounce:
		l.report(d.given["max_delay"], "max_delay is shorter than debounce", "raise it to at least "+agent.Debounce.String())
	}
}

// RunsSSH reports whether a command is ssh, bare or behind a common wrapper.
func RunsSSH(command []string) bool {
	if len(command) == 0 {
		return false
	}
	isSSH := func(word string) bool { return hasWord("ssh autossh slogin rsh", filepath.Base(word)) }
	const wrappers = "env sudo doas runuser nice ionice chrt taskset nohup setsid stdbuf time timeout flock sshpass"
	if hasWord(wrappers, filepath.Base(command[0])) {
		// A last word has no host after it: think of "sudo systemctl reload ssh".
		return slices.ContainsFunc(command[:len(command)-1], isSSH)
	}
	return isSSH(command[0])
}
