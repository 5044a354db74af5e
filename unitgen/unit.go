// Package unitgen turns an agent's program into a transient systemd unit: its
// name, its D-Bus properties, and the same as a unit file. It does no I/O.
package unitgen

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
	"golang.org/x/sys/unix"

	"example.org/unit-runner/agentconf"
)

// How the supervisor is started, by every launcher.
const (
	SupervisorArgument    = "supervise"
	SupervisorEnvironment = "GOMAXPROCS=1"
)

// What a unit gets for its supervisor, on top of the agent's own limits.
const (
	MemoryAllowance = 16 << 20
	TasksAllowance  = 10
)

// Slice holds every unit.
const Slice = "runner.slice"

const (
	maxNameLength = 255
	maxTextLength = 1024
	// stopMargin lets the supervisor record a result after waiting out the grace
	// twice: for the command, then for what it left behind.
	stopMargin = 5 * time.Second
	// timerSlack keeps the Go runtime's monitor thread from waking every 20 µs, which
	// is a tenth of a supervisor's cost. The supervisor undoes it for the command.
	timerSlack = 2 * time.Millisecond
)

// Name returns the name of a unit. The instance tells daemons apart, and the id
// one daemon's units, so the agent can be shortened or respelled to fit.
func Name(agent, instance string, id uint64) string {
	const prefix = "runner-"
	suffix := "-" + instance + "-" + strconv.FormatUint(id, 10) + ".service"
	agent = strings.Map(func(r rune) rune {
		if r <= unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(":_.-", r)) {
			return r
		}
		return '_'
	}, agent)
	return prefix + agent[:min(len(agent), maxNameLength-len(prefix)-len(suffix))] + suffix
}

// Manager describes the service manager that is to run a unit.
type Manager struct {
	System  bool   // pid 1, as opposed to a user's manager
	Account string // the account that it runs as
	Home    string // that account's home directory
}

// Unit is one supervisor, and the account, limits and sandbox of its program.
type Unit struct {
	Name        string
	Description string
	Identifier  string // labels the output in the journal
	Program     *agentconf.Program
	ExtraMemory int64 // added to the memory limit, if there is one
	Manager     Manager

	// Supervisor is the path of the runner executable, as the unit sees it.
	Supervisor string
	// BindFrom is where that executable really is, if it must be mounted there.
	BindFrom string
}

// OtherAccount reports whether the unit runs as another account than its manager.
func (u Unit) OtherAccount() bool {
	return u.user() != "" || Enables(u.Program, "DynamicUser")
}

func (u Unit) user() string {
	if name := u.Program.User; name != u.Manager.Account && name != "0" {
		return name
	}
	return ""
}

// Properties returns the unit's properties, without its file descriptors.
func (u Unit) Properties() ([]systemd.Property, error) {
	lines, err := u.lines()
	properties := make([]systemd.Property, 0, len(lines))
	for _, l := range lines {
		properties = append(properties, l.properties...)
	}
	return properties, err
}

// line is one setting, both as a unit file spells it and as D-Bus carries it.
type line struct {
	section    string
	name, text string
	properties []systemd.Property
}

func property(name string, value any) systemd.Property {
	return systemd.Property{Name: name, Value: dbus.MakeVariant(value)}
}

// builder collects lines under the current section.
type builder struct {
	section string
	lines   []line
}

func (b *builder) add(name, text string, properties ...systemd.Property) {
	b.lines = append(b.lines, line{b.section, name, text, properties})
}

func (b *builder) text(name, text string) { b.add(name, text, property(name, text)) }

func (b *builder) list(name string, words ...string) {
	b.add(name, quoteWords(words), property(name, words))
}

func (u Unit) lines() ([]line, error) {
	b := &builder{section: "Unit"}
	b.text("Description", plainText(u.Description))
	b.text("CollectMode", "inactive-or-failed")
	// The defaults, less Requires=sysinit.target, which makes the manager walk all
	// of early boot for each unit. Shutdown stops units in the reverse order.
	b.add("DefaultDependencies", "no", property("DefaultDependencies", false))
	b.list("Conflicts", "shutdown.target")
	b.list("Before", "shutdown.target")
	if u.Manager.System {
		b.list("After", "basic.target", "remote-fs.target")
	} else {
		b.list("After", "basic.target")
	}

	b.section = "Service"
	u.addSupervisor(b)
	for _, s := range slices.Concat(u.limits(), u.Program.Unit) {
		properties, err := Convert(s)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.At, err)
		}
		text := s.Value
		if allowance := u.allowance(properties[0].Name); allowance > 0 {
			if limit := properties[0].Value.Value().(uint64); limit != infinity {
				properties[0] = property(s.Name, limit+allowance)
				text = strconv.FormatUint(limit+allowance, 10)
			}
		}
		b.add(s.Name, text, properties...)
	}
	return b.lines, nil
}

func (u Unit) addSupervisor(b *builder) {
	argv := []string{u.Supervisor, SupervisorArgument}
	b.add("ExecStart", quoteWords(argv), systemd.PropExecStart(argv, false))
	if u.BindFrom != "" {
		b.add("BindReadOnlyPaths", quoteWords([]string{u.BindFrom})+":"+quoteWords([]string{u.Supervisor}),
			property("BindReadOnlyPaths", []bindMount{{Source: u.BindFrom, Destination: u.Supervisor, Flags: unix.MS_REC}}))
	}
	if _, ok := find(u.Program, "NoExecPaths"); ok {
		b.list("ExecPaths", u.Supervisor)
	}

	environment := []string{SupervisorEnvironment}
	if u.Manager.System && !u.OtherAccount() {
		// Pid 1 sets these only along with User=, which costs it a look-up.
		environment = append(environment, "HOME="+u.Manager.Home, "USER="+u.Manager.Account, "LOGNAME="+u.Manager.Account)
	}
	b.list("Environment", environment...)
	if name := u.user(); name != "" {
		b.text("User", name)
	}
	// The supervisor enters the directory too, and reports a bad one.
	if dir := u.Program.Dir; dir != "" && dir == plainText(dir) && dir == path.Clean(dir) {
		b.text("WorkingDirectory", "-"+dir)
	}

	b.text("Slice", Slice)
	b.text("StandardOutput", "journal")
	b.text("SyslogIdentifier", plainText(u.Identifier))
	b.text("KillMode", "mixed")
	b.add("TimerSlackNSec", timerSlack.String(), property("TimerSlackNSec", uint64(timerSlack)))
	b.text("OOMPolicy", "continue")
	stop := 2*u.Program.Grace + stopMargin
	b.add("TimeoutStopSec", strconv.FormatFloat(stop.Seconds(), 'f', -1, 64), property("TimeoutStopUSec", uint64(stop.Microseconds())))
}

// limits returns the program's limits, and with a memory limit one on swap,
// without which a run would swap instead of being stopped.
func (u Unit) limits() []agentconf.UnitSetting {
	settings := keySettings(u.Program)
	if _, swap := find(u.Program, "MemorySwapMax"); !swap && LimitsMemory(u.Program) {
		settings = append(settings, agentconf.UnitSetting{At: u.Program.At, Name: "MemorySwapMax", Value: "0"})
	}
	return settings
}

// LimitsMemory reports whether a program has a memory limit, by either key.
func LimitsMemory(p *agentconf.Program) bool {
	limit, inUnit := find(p, "MemoryMax")
	return inUnit && limit != "infinity" || p.Memory > 0
}

// keySettings spells the memory, cpu and tasks keys as unit settings.
func keySettings(p *agentconf.Program) (settings []agentconf.UnitSetting) {
	add := func(name string, limit int64, unit string) {
		if limit > 0 {
			settings = append(settings, agentconf.UnitSetting{At: p.At, Name: name, Value: strconv.FormatInt(limit, 10) + unit})
		}
	}
	add("MemoryMax", p.Memory, "")
	add("CPUQuota", int64(p.CPUPercent), "%")
	add("TasksMax", int64(p.Tasks), "")
	return settings
}

func (u Unit) allowance(propertyName string) uint64 {
	switch propertyName {
	case "MemoryMax":
		return MemoryAllowance + uint64(u.ExtraMemory)
	case "TasksMax":
		return TasksAllowance
	}
	return 0
}

// plainText makes text safe for D-Bus, and for the file that the manager writes
// and rereads on a reload, where a final backslash would swallow the next line.
func plainText(text string) string {
	text = strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) {
			return '?'
		}
		return r
	}, text[:min(len(text), maxTextLength)])
	return strings.TrimRight(text, `\ `)
}
