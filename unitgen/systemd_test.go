package unitgen

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	systemd "github.com/coreos/go-systemd/v22/dbus"

	"example.org/unit-runner/agentconf"
	"example.org/unit-runner/runner/testenv"
)

// examples gives values to try, separated by bars. Any other setting is a boolean.
var examples = map[string]string{
	"ProtectSystem": "strict|true", "ProtectHome": "read-only|tmpfs|on", "ProtectProc": "invisible", "ProcSubset": "pid",
	"KeyringMode": "shared", "TemporaryFileSystem": "/srv:ro /opt", "Group": "daemon", "SupplementaryGroups": "daemon 5",
	"ReadWritePaths ReadOnlyPaths ExecPaths NoExecPaths InaccessiblePaths": `/srv -/none|"/srv/a b"`,
	"BindPaths BindReadOnlyPaths":                                          "/srv|-/srv:/opt:norbind /a:/b",
	"CapabilityBoundingSet AmbientCapabilities":                            "CAP_CHOWN cap_net_raw CAP_BPF|~CAP_SYS_ADMIN|",
	"SystemCallFilter":                                                     "@system-service|~@mount reboot", "SystemCallErrorNumber": "EPERM|13",
	"SystemCallArchitectures": "native", "RestrictAddressFamilies": "AF_UNIX AF_INET6|~AF_PACKET|none",
	"RestrictNamespaces":           "yes|no|mnt net|~user|cgroup uts ipc pid",
	"IPAddressAllow IPAddressDeny": "any|localhost|link-local|multicast|192.0.2.0/24|2001:db8::1",
	"DevicePolicy":                 "closed", "DeviceAllow": "/dev/null rw|char-pts",
	"StateDirectory CacheDirectory LogsDirectory RuntimeDirectory ConfigurationDirectory":                           "a b/c",
	"UMask StateDirectoryMode CacheDirectoryMode LogsDirectoryMode RuntimeDirectoryMode ConfigurationDirectoryMode": "0710",
	"RuntimeDirectoryPreserve": "restart|yes", "LoadCredential LoadCredentialEncrypted": "key:/etc/key|key",
	"LogRateLimitIntervalSec": "90|1min 5s", "LogRateLimitBurst": "7", "Nice OOMScoreAdjust": "-3|5",
	"CPUSchedulingPriority": "0", "IOSchedulingPriority": "6", "CPUSchedulingPolicy": "batch|idle", "IOSchedulingClass": "idle|realtime",
	"CPUAffinity AllowedCPUs AllowedMemoryNodes": "0-2,9 11", "CPUWeight": "20|idle", "IOWeight": "20",
	"CPUQuota": "150%|12%", "CPUQuotaPeriodSec": "20ms",
	"MemoryMax MemoryMin MemoryLow MemoryHigh MemorySwapMax": "1.5G|25%|infinity", "TasksMax": "9|25%|infinity",
	"IODeviceWeight": "/dev/null 30", "IOReadBandwidthMax IOWriteBandwidthMax IOReadIOPSMax IOWriteIOPSMax": "/dev/null 1.5M",
	"LimitCPU LimitRTTIME": "90|1s:1min", "LimitDATA LimitSTACK LimitCORE LimitAS LimitMEMLOCK LimitMSGQUEUE": "3G:infinity",
	"LimitNOFILE LimitNPROC LimitLOCKS LimitSIGPENDING LimitRTPRIO": "50:60", "LimitNICE": "+5|30",
}

func exampleUnits(t *testing.T) (units []Unit) {
	values := map[string]string{}
	for names, value := range examples {
		for name := range strings.FieldsSeq(names) {
			values[name] = value
		}
	}
	for _, name := range SettingNames() {
		for value := range strings.SplitSeq(cmp.Or(values[name], "yes"), "|") {
			u := unitOf(t, "")
			u.Program.Unit = []agentconf.UnitSetting{{Name: name, Value: value}}
			units = append(units, u)
		}
	}
	return append(units, everyKey(t))
}

func everyKey(t *testing.T) Unit {
	u := unitOf(t, `user: daemon, dir: "/srv/50% a", memory: 64M, cpu: 1.5, tasks: 4, grace: 1500ms, unit: {ReadOnlyPaths: [/a, /b]}`)
	u.Description, u.BindFrom = `100%n "a" $b`, "/opt/my runner"
	return u
}

func render(t *testing.T, u Unit, path string) {
	t.Helper()
	text, err := u.Render()
	if err == nil {
		err = os.WriteFile(path, []byte(text), 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestAnalyzeAcceptsARenderedUnit(t *testing.T) {
	analyze := testenv.NeedProgram(t, "systemd-analyze")
	u := everyKey(t)
	path := filepath.Join(t.TempDir(), u.Name)
	render(t, u, path)
	// It exits with 0 after most complaints.
	if out, err := exec.Command(analyze, "verify", path).CombinedOutput(); err != nil || strings.Contains(string(out), u.Name) {
		t.Errorf("%v: %s", err, out)
	}
}

// Each setting goes to systemd twice: converted, over D-Bus, and as text, for its
// own parser. The two units must come out the same.
func TestSystemdReadsEverySettingAsWeDo(t *testing.T) {
	if !testenv.UnderSystemd(t) {
		return
	}
	conn, err := systemd.NewSystemConnectionContext(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	// The units queue behind this one, so they stay loaded and never run.
	testenv.Output(t, "systemd-run", "-q", "--no-block", "--unit=gate", "-p", "Type=oneshot", "sleep", "infinity")
	units := exampleUnits(t)
	var sent, written []string
	for i, u := range units {
		sent, written = append(sent, Name("sent", "x", uint64(i))), append(written, Name("written", "x", uint64(i)))
		render(t, u, "/run/systemd/system/"+written[i])
		properties, _ := u.Properties()
		if _, err := conn.StartTransientUnitContext(t.Context(), sent[i], "fail", append(properties, systemd.PropAfter("gate.service")), nil); err != nil {
			t.Fatalf("%v: %v", u.Program.Unit, err)
		}
	}
	got, want := show(t, sent), show(t, written)
	for i, u := range units {
		if extra, missing := difference(got[i], want[i]), difference(want[i], got[i]); len(extra)+len(missing) > 0 {
			t.Errorf("%v: over D-Bus %q, from a file %q", u.Program.Unit, extra, missing)
		}
	}
}

// show returns each unit's properties, less those that tell units apart.
func show(t *testing.T, names []string) (units [][]string) {
	const own = "Id Names After Job FragmentPath Transient UnitFileState UnitFilePreset StateChangeTimestamp StateChangeTimestampMonotonic"
	for text := range strings.SplitSeq(strings.TrimSpace(testenv.Output(t, "systemctl", append([]string{"show"}, names...)...)), "\n\n") {
		var facts []string
		for line := range strings.Lines(text) {
			name, value, _ := strings.Cut(line, "=")
			if !matches(own, name) && !strings.HasPrefix(value, "runner-") { // a dynamic account has the unit's name
				for word := range strings.FieldsSeq(value) { // sets come in any order
					facts = append(facts, name+"="+word)
				}
			}
		}
		units = append(units, facts)
	}
	return units
}

func difference(a, b []string) []string {
	return slices.DeleteFunc(slices.Clone(a), func(line string) bool { return slices.Contains(b, line) })
}
