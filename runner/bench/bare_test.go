package bench

import (
	"os"
	"sync"
	"sync/atomic"
	"testing"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"

	"example.org/unit-runner/agentconf"
	"example.org/unit-runner/unitgen"
)

// bareSupervisor is the least that Go can do in a unit: start the command, wait, and say so.
const bareSupervisor = `package main

import "syscall"

func main() {
	pid, _ := syscall.ForkExec("/bin/true", []string{"true", "/srv/uploads/file.pdf"}, &syscall.ProcAttr{Env: syscall.Environ()})
	syscall.Wait4(pid, nil, 0, nil)
	syscall.Write(2, []byte{1})
}`

// bareUnits returns work that starts runner's own kind of unit with bareSupervisor
// in it, and keeps nothing. What is left is the cost of systemd and of Go.
func bareUnits(b *testing.B, count, parallel int) func() {
	manager, err := systemd.NewSystemConnectionContext(b.Context())
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(manager.Close)
	properties, err := unitgen.Unit{
		Description: "bare", Identifier: "bare", Program: &agentconf.Program{},
		Manager: unitgen.Manager{System: true, Account: "root", Home: "/"}, Supervisor: goProgram(b, bareSupervisor),
	}.Properties()
	if err != nil {
		b.Fatal(err)
	}
	var serial atomic.Uint64
	runUnit := func() error {
		ended, theirs, err := os.Pipe()
		if err != nil {
			return err
		}
		defer ended.Close()
		stderr := systemd.Property{Name: "StandardErrorFileDescriptor", Value: dbus.MakeVariant(dbus.UnixFD(theirs.Fd()))}
		_, err = manager.StartTransientUnitContext(b.Context(), unitgen.Name("bare", "", serial.Add(1)), "fail", append([]systemd.Property{stderr}, properties...), nil)
		if theirs.Close(); err == nil {
			_, err = ended.Read(make([]byte, 1))
		}
		return err
	}
	return func() {
		var slots sync.WaitGroup
		for range parallel {
			slots.Go(func() {
				for range count / parallel {
					if err := runUnit(); err != nil {
						b.Error(err)
						return
					}
				}
			})
		}
		slots.Wait()
	}
}
