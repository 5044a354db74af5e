package mkconfig

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"example.org/unit-runner/agentconf"
)

const header = "# Written by runner mkconfig. After a change, run runner check.\n"

func writeScheduler(hosts []host, agents []agent, warm bool) string {
	var out strings.Builder
	out.WriteString(header)
	protocol := ""
	if warm {
		protocol = " protocol=line"
	}
	for i, h := range hosts {
		fmt.Fprintf(&out, "\n%%Host %s %d 1\n", h.name, h.slots)
		for _, a := range agents {
			fmt.Fprintf(&out, "agent=%s host=%s max=%d%s | %s\n", a.name, h.name, h.slots, protocol, agentconf.QuoteWords(a.commands[i]))
		}
	}
	return out.String()
}

func writeYAML(hosts []host, agents []agent, warm bool) string {
	var out strings.Builder
	out.WriteString(header + "\nhosts:\n")
	for _, h := range hosts {
		fmt.Fprintf(&out, "  %s: {slots: %d, urgent: 1}\n", key(h.name), h.slots)
	}
	out.WriteString("\nagents:\n")
	for _, a := range agents {
		fmt.Fprintf(&out, "  %s:\n", key(a.name))
		if len(hosts) == 1 {
			fmt.Fprintf(&out, "    command: %s\n", list(a.commands[0]))
		} else {
			writeChoice(&out, hosts, a)
		}
		if warm {
			out.WriteString("    protocol: line\n")
		} else if slices.ContainsFunc(hosts, func(h host) bool { return h.name != localhost }) {
			out.WriteString("    input: stdin # a remote shell would interpret arguments\n")
		}
	}
	return out.String()
}

// writeChoice writes one command for all hosts, which is all that YAML has.
func writeChoice(out *strings.Builder, hosts []host, a agent) {
	out.WriteString("    command:\n      - /bin/sh\n      - -c\n      - |\n        case $RUNNER_HOST in\n")
	for i, h := range hosts {
		fmt.Fprintf(out, "        (%s) exec %s;;\n", agentconf.QuoteWords([]string{h.name}), agentconf.QuoteWords(a.commands[i]))
	}
	out.WriteString("        (*) echo \"no command for host $RUNNER_HOST\" >&2; exit 127;;\n        esac\n")
}

// key quotes a name that other readers of YAML would not take for text.
func key(name string) string {
	text, _ := yaml.Marshal(name) // a string always can be
	return strings.TrimSpace(string(text))
}

func list(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = strconv.Quote(word) // printable, so only \" and \\ arise, as in YAML
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}
