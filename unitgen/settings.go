package unitgen

import (
	"slices"
	"strings"
)

// Need is something that a setting takes from the machine. Where it is missing,
// systemd accepts the setting and then ignores it.
type Need uint16

// The needs.
const (
	NeedsMemory    Need = 1 << iota // the memory controller
	NeedsCPU                        // the cpu controller
	NeedsCPUSet                     // the cpuset controller
	NeedsIO                         // the io controller
	NeedsPids                       // the pids controller
	NeedsUnified                    // its controller on cgroup v2
	NeedsBPF                        // a cgroup v2 tree to attach a filter to
	NeedsSystem                     // the system manager
	NeedsNamespace                  // namespaces of its own
	// NeedsSupervisorBound marks a sandbox that can hide the runner executable.
	NeedsSupervisorBound

	hides = NeedsNamespace | NeedsSupervisorBound
)

// family is a set of settings that are written, and enforced, in the same way.
type family struct {
	names   string
	convert converter
	choices string // the words that the converter knows, if it takes any
	needs   Need
}

// families holds every setting allowed under an agent's unit key. It is all
// constants, so it costs nothing at start-up.
var families = [...]family{
	{names: "NoNewPrivileges MemoryDenyWriteExecute RestrictRealtime RestrictSUIDSGID LockPersonality RemoveIPC PrivateUsers " +
		"CPUSchedulingResetOnFork CPUAccounting MemoryAccounting IOAccounting TasksAccounting", convert: toBool},
	{names: "PrivateDevices PrivateNetwork PrivateIPC PrivateMounts ProtectKernelTunables ProtectKernelModules " +
		"ProtectKernelLogs ProtectClock ProtectControlGroups ProtectHostname", convert: toBool, needs: NeedsNamespace},
	{names: "PrivateTmp", convert: toBool, needs: hides},
	{names: "ProtectSystem", convert: toBoolOrChoice, choices: "full strict", needs: NeedsNamespace},
	{names: "ProtectHome", convert: toBoolOrChoice, choices: "read-only tmpfs", needs: hides},
	{names: "ProtectProc", convert: toChoice, choices: "default invisible noaccess ptraceable", needs: NeedsSystem},
	{names: "ProcSubset", convert: toChoice, choices: "all pid", needs: NeedsSystem},
	{names: "KeyringMode", convert: toChoice, choices: "inherit private shared"},
	{names: "ReadWritePaths ReadOnlyPaths ExecPaths NoExecPaths", convert: toPaths, needs: NeedsNamespace},
	{names: "InaccessiblePaths", convert: toPaths, needs: hides},
	{names: "BindPaths BindReadOnlyPaths", convert: toBindMounts, needs: hides},
	{names: "TemporaryFileSystem", convert: toTemporaryMounts, needs: hides},

	{names: "Group", convert: toText, needs: NeedsSystem},
	{names: "SupplementaryGroups", convert: toWords, needs: NeedsSystem},
	{names: "DynamicUser", convert: toBool, needs: NeedsSystem | NeedsSupervisorBound},
	{names: "CapabilityBoundingSet AmbientCapabilities", convert: toCapabilities, choices: capabilities, needs: NeedsNamespace},
	{names: "SystemCallFilter", convert: toSystemCalls, choices: systemCallGroups},
	{names: "SystemCallErrorNumber", convert: toErrno},
	{names: "SystemCallArchitectures", convert: toWords},
	{names: "RestrictAddressFamilies", convert: toAddressFamilies, choices: addressFamilies},
	{names: "RestrictNamespaces", convert: toNamespaces, choices: namespaces},
	{names: "IPAddressAllow IPAddressDeny", convert: toAddresses, needs: NeedsSystem | NeedsBPF},
	{names: "IPAccounting", convert: toBool, needs: NeedsSystem | NeedsBPF},
	{names: "DevicePolicy", convert: toChoice, choices: "auto closed strict", needs: NeedsSystem},
	{names: "DeviceAllow", convert: toDeviceAccess, needs: NeedsSystem},

	{names: "StateDirectory CacheDirectory LogsDirectory RuntimeDirectory ConfigurationDirectory", convert: toDirectories},
	{names: "UMask StateDirectoryMode CacheDirectoryMode LogsDirectoryMode RuntimeDirectoryMode ConfigurationDirectoryMode", convert: toMode},
	{names: "RuntimeDirectoryPreserve", convert: toBoolOrChoice, choices: "restart"},
	{names: "LoadCredential LoadCredentialEncrypted", convert: toCredential},
	{names: "LogRateLimitIntervalSec", convert: toMicroseconds},
	{names: "LogRateLimitBurst", convert: toCount},

	{names: "Nice OOMScoreAdjust CPUSchedulingPriority IOSchedulingPriority", convert: toInteger},
	{names: "CPUSchedulingPolicy", convert: toIndex, choices: "other fifo rr batch - idle"},
	{names: "IOSchedulingClass", convert: toIndex, choices: "none realtime best-effort idle"},
	{names: "CPUAffinity", convert: toCPUSet},
	{names: "AllowedCPUs AllowedMemoryNodes", convert: toCPUSet, needs: NeedsCPUSet | NeedsUnified},
	{names: "CPUWeight", convert: toWeight, needs: NeedsCPU},
	{names: "CPUQuota", convert: toCPUQuota, needs: NeedsCPU},
	{names: "CPUQuotaPeriodSec", convert: toMicroseconds, needs: NeedsCPU},
	{names: "MemoryMax", convert: toCgroupLimit, needs: NeedsMemory},
	{names: "MemoryMin MemoryLow MemoryHigh MemorySwapMax", convert: toCgroupLimit, needs: NeedsMemory | NeedsUnified},
	{names: "TasksMax", convert: toCgroupLimit, needs: NeedsPids},
	{names: "IOWeight", convert: toWeight, needs: NeedsIO},
	{names: "IODeviceWeight IOReadBandwidthMax IOWriteBandwidthMax", convert: toDeviceLimit, needs: NeedsIO},
	{names: "IOReadIOPSMax IOWriteIOPSMax", convert: toDeviceLimit, needs: NeedsIO | NeedsUnified},
	{names: "LimitCPU LimitDATA LimitSTACK LimitCORE LimitNOFILE LimitAS LimitNPROC LimitMEMLOCK LimitLOCKS " +
		"LimitSIGPENDING LimitMSGQUEUE LimitNICE LimitRTPRIO LimitRTTIME", convert: toResourceLimit},
}

// refusals gives the reason against settings that people may well try. A name
// that ends in * is a prefix.
var refusals = [...]struct{ names, reason, hint string }{
	{"Restart* StartLimit*", "a restart would run a job twice", "use the agent's retries and backoff"},
	{"Exec*", "the unit runs the supervisor and nothing else", "put it in the agent's command, or chain agents with then"},
	{"Standard* TTY* Syslog* LogLevelMax LogNamespace LogFilterPatterns", "a run's output and result must reach its log and the journal", ""},
	{"Kill* SendSIG* FinalKillSignal Delegate PAMName Slice", "a slot is freed only when the run's whole process tree is gone", ""},
	{"Type RemainAfterExit CollectMode ExitType PIDFile NotifyAccess SuccessExitStatus OOMPolicy Watchdog*",
		"the supervisor must see the command end, and record its exact status", ""},
	{"Timeout* RuntimeMaxSec", "it would stop the supervisor before it records the result", "use the agent's timeout and grace"},
	{"LimitFSIZE", "it would cut short the run's log and result", "use max_output, or ulimit -f in the command"},
	{"Environment* PassEnvironment UnsetEnvironment SetCredential", "every account can read a unit's properties", "use the agent's env, or LoadCredential"},
	{"After Before Requires* Requisite Wants BindsTo PartOf Conflicts DefaultDependencies Condition* Assert*",
		"a run that waits inside systemd would hold a slot with no reason to show", "use then"},
	{"User", "the agent has a key for it", "use the agent's user"},
	{"WorkingDirectory", "the agent has a key for it", "use the agent's dir"},
	{"MemoryLimit", "systemd has replaced it", "use the agent's memory"},
}

func familyOf(name string) *family {
	for i := range families {
		if matches(families[i].names, name) {
			return &families[i]
		}
	}
	return nil
}

func matches(names, name string) bool {
	for pattern := range strings.SplitSeq(names, " ") {
		if prefix, ok := strings.CutSuffix(pattern, "*"); pattern == name || ok && strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return false
}

// SettingNames lists what the unit key accepts.
func SettingNames() (names []string) {
	for i := range families {
		names = slices.AppendSeq(names, strings.SplitSeq(families[i].names, " "))
	}
	return names
}
