package agentconf

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

const agentLineHint = `write "agent=NAME host=NAME | COMMAND"`

func (l *loader) readScheduler(text string) {
	number := 0
	for line := range strings.Lines(text) {
		number++
		switch line = strings.TrimSpace(line); {
		case line == "", line[0] == '#', line[0] == ';':
		case line[0] == '%':
			l.readSetting(l.at(number), line)
		default:
			l.readAgentLine(l.at(number), line)
		}
	}
}

func attributeField(at Position, key, value string) field {
	return field{key, at, &yaml.Node{Kind: yaml.ScalarNode, Value: value, Line: at.Line}}
}

func (l *loader) readSetting(at Position, line string) {
	line, _, _ = strings.Cut(strings.ReplaceAll(line, "\t", " "), " #")
	words := strings.Fields(line)
	switch keyword, values := strings.ToLower(words[0]), words[1:]; {
	case keyword == "%host" && len(values) >= 1 && len(values) <= 3:
		host := Host{Name: values[0], Slots: unlimited, Urgent: defaultUrgent}
		if len(values) > 1 && values[1] != "-1" {
			set(l, attributeField(at, "%Host max", values[1]), &host.Slots, ParseSlots)
		}
		if len(values) > 2 {
			set(l, attributeField(at, "%Host urgent", values[2]), &host.Urgent, count(0, maxSlots))
		}
		l.addHost(host, at)
	case keyword == "%host":
		l.report(at, "%Host takes a name and up to two numbers", `write "%Host NAME MAX URGENT"`)
	case keyword == "%verbose" && len(values) == 1:
		var level int
		set(l, attributeField(at, "%Verbose", values[0]), &level, count(0, maxCount))
		l.config.Verbose = max(l.config.Verbose, level)
	case keyword == "%verbose":
		l.report(at, "%Verbose takes one number", `write "%Verbose 1"`)
	default:
		l.report(at, "unknown setting "+quote(words[0]),
			l.suggest(keyword, []string{"%Host", "%Verbose"}, "the settings are %Host and %Verbose"))
	}
}

func (l *loader) readAgentLine(at Position, line string) {
	head, command, hasBar := strings.Cut(line, "|")
	if !hasBar {
		hint := agentLineHint
		if strings.HasSuffix(strings.Fields(line)[0], ":") {
			hint = "a YAML file must be named *.yaml or *.yml"
		}
		l.report(at, `no "|" between attributes and command`, hint)
		return
	}
	a, err := parseAttributes(head)
	if !l.check(at, "", err) {
		return
	}
	d := l.newDraft(a.agent, at)
	d.attributes, d.oneHost = a.others, true
	if a.host != "" {
		d.hosts = []reference{{a.host, at}}
	}
	p := d.program
	p.Input, p.Protocol = InputStdin, l.options.DefaultProtocol
	l.applyAttributes(d)
	p.Command, d.script, err = schedulerCommand(strings.TrimSpace(command), p.Input)
	l.check(at, "command", err)
	l.finish(d)
	p.SecondOK = p.Protocol == ProtocolExec
	if a.agent == "" {
		l.report(at, "no agent= among the attributes", agentLineHint)
		return
	}
	l.addAgentLine(d)
}

func (l *loader) applyAttributes(d *draft) {
	at := d.program.At
	for _, word := range d.attributes {
		name, value, isPair := strings.Cut(word, "=")
		switch key := strings.ToLower(name); {
		case !isPair:
		case d.has(key):
			l.report(at, key+"= is given twice", "keep one; several names are written a,b")
		case key == "then", key == "uses":
			list := &yaml.Node{Kind: yaml.SequenceNode}
			for item := range strings.SplitSeq(value, ",") {
				list.Content = append(list.Content, attributeField(at, key, item).value)
			}
			l.setKey(d, field{key, at, list})
		case hasWord(attributeKeys, key):
			l.setKey(d, attributeField(at, key, value))
		case key == "hosts", key == "command":
			l.report(at, key+"= is not an attribute", agentLineHint)
		case (key == "env" || key == "unit") && strings.Contains(value, "="): // env=prod is only a label
			l.report(at, key+" cannot be set by an attribute", "define this agent in YAML, in a drop-in if need be")
		}
	}
}

// schedulerCommand uses a shell only where the line needs one, since a shell
// would turn a signal into an exit code. script is what that shell gets.
func schedulerCommand(line string, input Input) (argv []string, script string, err error) {
	split, err := splitConfigured(line)
	if split.operator == "#" { // a comment is no reason for a shell
		line, split.operator = strings.TrimRight(line[:len(line)-len(split.rest)], blanks), ""
	}
	switch {
	case err != nil:
		return nil, "", err
	case split.operator != "": // the words are incomplete
	case len(split.words) == 0 || split.words[0] == "":
		return nil, "", Problem{Message: `no program after "|"`, Hint: agentLineHint}
	case split.isPlain():
		return slices.Clip(split.words), "", nil
	}
	if input == InputArgs {
		return []string{"/bin/sh", "-c", line, "sh"}, line, nil // or the first argument would be $0
	}
	return []string{"/bin/sh", "-c", line}, line, nil
}

// addAgentLine adds a line to its agent, which an earlier line may have begun.
func (l *loader) addAgentLine(d *draft) {
	agent := l.agents.byName[d.agent.Name]
	if agent == nil || agent.At.File != l.file {
		l.addAgent(d)
		return
	}
	first := agent.drafts[0]
	if key := differingKey(&first.agent, &d.agent); key != "" && first.bad == nil && d.bad == nil {
		l.report(d.agent.At, fmt.Sprintf("%s of agent %s differs from line %d", key, quote(agent.Name), agent.At.Line),
			"it holds for the whole agent: write the same "+key+"= on each of its lines")
	}
	agent.drafts = append(agent.drafts, d)
}

func differingKey(a, b *Agent) string {
	differs := func(key string, same bool) string {
		if same {
			return ""
		}
		return key
	}
	return cmp.Or(
		differs("coalesce", a.Coalesce == b.Coalesce),
		differs("debounce", a.Debounce == b.Debounce),
		differs("max_delay", a.MaxDelay == b.MaxDelay),
		differs("retries", a.Retries == b.Retries),
		differs("backoff", a.Backoff == b.Backoff),
		differs("then", slices.Equal(a.Then, b.Then)),
	)
}
