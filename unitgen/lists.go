package unitgen

import (
	"errors"
	"fmt"
	"net/netip"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"golang.org/x/sys/unix"

	"example.org/unit-runner/agentconf"
)

// These are in the order of their bits.
const (
	capabilities = "CAP_CHOWN CAP_DAC_OVERRIDE CAP_DAC_READ_SEARCH CAP_FOWNER CAP_FSETID CAP_KILL CAP_SETGID CAP_SETUID " +
		"CAP_SETPCAP CAP_LINUX_IMMUTABLE CAP_NET_BIND_SERVICE CAP_NET_BROADCAST CAP_NET_ADMIN CAP_NET_RAW CAP_IPC_LOCK " +
		"CAP_IPC_OWNER CAP_SYS_MODULE CAP_SYS_RAWIO CAP_SYS_CHROOT CAP_SYS_PTRACE CAP_SYS_PACCT CAP_SYS_ADMIN CAP_SYS_BOOT " +
		"CAP_SYS_NICE CAP_SYS_RESOURCE CAP_SYS_TIME CAP_SYS_TTY_CONFIG CAP_MKNOD CAP_LEASE CAP_AUDIT_WRITE " +
		"CAP_AUDIT_CONTROL CAP_SETFCAP CAP_MAC_OVERRIDE CAP_MAC_ADMIN CAP_SYSLOG CAP_WAKE_ALARM CAP_BLOCK_SUSPEND " +
		"CAP_AUDIT_READ CAP_PERFMON CAP_BPF CAP_CHECKPOINT_RESTORE"
	namespaces = "- - - - - - - - - - - - - - - - - mnt - - - - - - - cgroup uts ipc user pid net"

	allNamespaces uint64 = unix.CLONE_NEWNS | unix.CLONE_NEWCGROUP | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC |
		unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNET
)

const systemCallGroups = "@aio @basic-io @chown @clock @cpu-emulation @debug @default @file-system @io-event @ipc " +
	"@keyring @known @memlock @module @mount @network-io @obsolete @pkey @privileged @process @raw-io @reboot " +
	"@resources @sandbox @setuid @signal @swap @sync @system-service @timer"

const addressFamilies = "AF_LOCAL AF_UNIX AF_FILE AF_INET AF_AX25 AF_IPX AF_APPLETALK AF_NETROM AF_BRIDGE AF_ATMPVC AF_X25 AF_INET6 " +
	"AF_ROSE AF_DECnet AF_NETBEUI AF_SECURITY AF_KEY AF_NETLINK AF_ROUTE AF_PACKET AF_ASH AF_ECONET AF_ATMSVC " +
	"AF_RDS AF_SNA AF_IRDA AF_PPPOX AF_WANPIPE AF_LLC AF_IB AF_MPLS AF_CAN AF_TIPC AF_BLUETOOTH AF_IUCV AF_RXRPC " +
	"AF_ISDN AF_PHONET AF_IEEE802154 AF_CAIF AF_ALG AF_NFC AF_VSOCK AF_KCM AF_QIPCRTR AF_SMC AF_XDP AF_MCTP"

// The structures that D-Bus carries.
type (
	pair   struct{ First, Second string }
	filter struct {
		Allow bool
		Names []string
	}
	bindMount struct {
		Source, Destination string
		Optional            bool
		Flags               uint64
	}
	deviceLimit struct {
		Path  string
		Limit uint64
	}
	addressPrefix struct {
		Family  int32
		Address []byte
		Bits    uint32
	}
)

// eachWord converts the words of an assignment, which may be quoted, to a list.
func eachWord[T any](a assignment, convert func(word string) (T, error)) ([]systemd.Property, error) {
	words, err := agentconf.SplitWords(a.text)
	if err != nil {
		return nil, err
	}
	list := make([]T, len(words))
	for i, word := range words {
		if list[i], err = convert(word); err != nil {
			return nil, err
		}
	}
	return a.gives(list, nil)
}

func needAbsolute(paths ...string) error {
	for _, p := range paths {
		if !path.IsAbs(p) {
			return fmt.Errorf("%q is not an absolute path", p)
		}
	}
	return nil
}

func toWords(a assignment) ([]systemd.Property, error) {
	return a.gives(strings.Fields(a.text), nil)
}

func toPaths(a assignment) ([]systemd.Property, error) {
	return eachWord(a, func(word string) (string, error) {
		return word, needAbsolute(strings.TrimPrefix(strings.TrimPrefix(word, "-"), "+"))
	})
}

func toDirectories(a assignment) ([]systemd.Property, error) {
	return eachWord(a, func(word string) (string, error) {
		if !filepath.IsLocal(word) || strings.ContainsAny(word, ":%") {
			return "", fmt.Errorf("%q is not a plain relative name, such as scanner/cache", word)
		}
		return word, nil
	})
}

// toBindMounts converts words of the form [-]SOURCE[:DESTINATION[:rbind|norbind]].
func toBindMounts(a assignment) ([]systemd.Property, error) {
	a.choices = "rbind norbind"
	return eachWord(a, func(word string) (m bindMount, err error) {
		word, m.Optional = strings.CutPrefix(word, "-")
		parts := strings.SplitN(word, ":", 3)
		m.Source, m.Destination, m.Flags = parts[0], parts[min(1, len(parts)-1)], unix.MS_REC
		if len(parts) == 3 {
			if _, err := a.choice(parts[2]); err != nil {
				return m, err
			}
			if parts[2] == "norbind" {
				m.Flags = 0
			}
		}
		return m, needAbsolute(m.Source, m.Destination)
	})
}

func toTemporaryMounts(a assignment) ([]systemd.Property, error) {
	return eachWord(a, func(word string) (pair, error) {
		dir, options, _ := strings.Cut(word, ":")
		return pair{dir, options}, needAbsolute(dir)
	})
}

func toCredential(a assignment) ([]systemd.Property, error) {
	id, source, ok := strings.Cut(a.text, ":")
	if !ok {
		source = id
	}
	return a.gives([]pair{{id, source}}, nil)
}

func toDeviceAccess(a assignment) ([]systemd.Property, error) {
	device, access, _ := strings.Cut(a.text, " ")
	return a.gives([]pair{{device, strings.TrimSpace(access)}}, nil)
}

func toDeviceLimit(a assignment) ([]systemd.Property, error) {
	words := strings.Fields(a.text)
	if len(words) != 2 || !path.IsAbs(words[0]) {
		return nil, errors.New("expected a device and an amount, such as /dev/sda 500")
	}
	parse := parseRate
	if a.name == "IODeviceWeight" {
		parse = parseWeight
	}
	limit, err := parse(words[1])
	return a.gives([]deviceLimit{{words[0], limit}}, err)
}

// parseRate reads an amount of I/O, whose suffixes are powers of 1000.
func parseRate(text string) (uint64, error) {
	if text == "infinity" {
		return infinity, nil
	}
	number := strings.NewReplacer("K", "e3", "M", "e6", "G", "e9", "T", "e12").Replace(text)
	if rate, err := strconv.ParseFloat(number, 64); err == nil && rate >= 1 && rate < 1e18 {
		return uint64(rate), nil
	}
	return 0, fmt.Errorf("%q is not a rate, such as 10M", text)
}

// toFilter converts a list of what is allowed or, after a tilde, denied.
func (a assignment) toFilter() filter {
	text, deny := strings.CutPrefix(a.text, "~")
	return filter{!deny, strings.Fields(text)}
}

func toSystemCalls(a assignment) ([]systemd.Property, error) {
	f := a.toFilter()
	for _, word := range f.Names {
		// The manager would pass over a misspelt group.
		if group, _, _ := strings.Cut(word, ":"); strings.ContainsAny(group, "@~") {
			if _, err := a.choice(group); err != nil {
				return nil, err
			}
		}
	}
	return a.gives(f, nil)
}

func toAddressFamilies(a assignment) ([]systemd.Property, error) {
	if a.text == "none" {
		a.text = ""
	}
	f := a.toFilter()
	for _, word := range f.Names {
		if _, err := a.choice(word); err != nil { // the manager would pass over it
			return nil, err
		}
	}
	return a.gives(f, nil)
}

func toErrno(a assignment) ([]systemd.Property, error) {
	for errno := syscall.Errno(1); errno < 256; errno++ {
		if a.text != "" && (unix.ErrnoName(errno) == a.text || strconv.Itoa(int(errno)) == a.text) {
			return a.gives(int32(errno), nil)
		}
	}
	return nil, fmt.Errorf("%q is not an error number, such as EPERM", a.text)
}

// toMask converts a filter to bits, out of all.
func (a assignment) toMask(all uint64) ([]systemd.Property, error) {
	f := a.toFilter()
	var mask uint64
	for _, word := range f.Names {
		bit, err := a.choice(word)
		if err != nil {
			return nil, err
		}
		mask |= 1 << bit
	}
	if !f.Allow {
		mask = all &^ mask
	}
	return a.gives(mask, nil)
}

func toCapabilities(a assignment) ([]systemd.Property, error) {
	a.text = strings.ToUpper(a.text)
	return a.toMask(infinity)
}

func toNamespaces(a assignment) ([]systemd.Property, error) {
	if restrict, err := parseBool(a.text); restrict {
		a.text = ""
	} else if err == nil {
		a.text = "~"
	}
	return a.toMask(allNamespaces)
}

func toAddresses(a assignment) ([]systemd.Property, error) {
	named := strings.NewReplacer(
		"any", "0.0.0.0/0 ::/0",
		"localhost", "127.0.0.0/8 ::1/128",
		"link-local", "169.254.0.0/16 fe80::/64",
		"multicast", "224.0.0.0/4 ff00::/8")
	a.text = named.Replace(a.text)
	return eachWord(a, func(word string) (addressPrefix, error) {
		prefix, err := netip.ParsePrefix(word)
		if address, bare := netip.ParseAddr(word); bare == nil {
			prefix, err = address.Prefix(address.BitLen())
		}
		if err != nil {
			return addressPrefix{}, fmt.Errorf("%q is not an address, a prefix, any, localhost, link-local or multicast", word)
		}
		family := int32(unix.AF_INET6)
		if prefix.Addr().Is4() {
			family = unix.AF_INET
		}
		return addressPrefix{family, prefix.Addr().AsSlice(), uint32(prefix.Bits())}, nil
	})
}

// toCPUSet converts numbers and ranges, such as "0-3,8", to a bitmap.
func toCPUSet(a assignment) ([]systemd.Property, error) {
	const lastCPU = 8191
	bitmap := []byte{}
	for word := range strings.FieldsSeq(strings.ReplaceAll(a.text, ",", " ")) {
		from, to, isRange := strings.Cut(word, "-")
		if !isRange {
			to = from
		}
		first, err := parseRange(from, 0, lastCPU)
		if err != nil {
			return nil, err
		}
		last, err := parseRange(to, first, lastCPU)
		if err != nil {
			return nil, err
		}
		bitmap = append(bitmap, make([]byte, max(0, int(last/8)+1-len(bitmap)))...)
		for cpu := first; cpu <= last; cpu++ {
			bitmap[cpu/8] |= 1 << (cpu % 8)
		}
	}
	return a.gives(bitmap, nil)
}
