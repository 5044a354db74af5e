package fossfront_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"example.org/unit-runner/runner/testenv"
)

// The throw-away system has its own processes, so that -k finds only this test's.
func TestAsRootWithTheDefaultPlaces(t *testing.T) {
	t.Parallel()
	if !testenv.UnderSystemd(t, "--overlay") {
		return
	}
	site := newSite(t)
	site.launcher = "systemd"
	s := site.scheduler("s", "%Host localhost 2\nagent=plain | $DIR/who\nagent=named user=root | $DIR/who")
	s.write("who", "#!/bin/sh\necho OK; while read -r _; do id -un; grep -o -m1 'runner-[a-z]*' /proc/self/cgroup; echo OK; done")
	plainly := func(name string, args ...string) testenv.Result {
		cmd := s.program(name, args...)
		cmd.Env = site.env
		return testenv.Capture(t, cmd)
	}
	_ = exec.Command("userdel", "fossy").Run() // from the overlay, if the machine has one
	refusal := s.try("", "-I")
	expect(t, "the status without the account", refusal.Status, 125)
	expectText(t, refusal.Stderr, "s.conf:2", "useradd --system fossy")
	testenv.Output(t, "useradd", "--system", "fossy")

	noServer := "--db=host=" + s.dir
	expect(t, "-d", plainly("foss-scheduler", "-Tdq", "-L", "s.log", noServer, "s.conf"), testenv.Result{})
	expect(t, "the default account", plainly("runner", "exec", "plain").Stdout, "fossy\nrunner-plain\n")
	expect(t, "a named account", plainly("runner", "exec", "named").Stdout, "root\nrunner-named\n")
	other := site.scheduler("other", "agent=a |").start(noServer)
	expect(t, "-k with RUNNER_STATE_DIR", other.try("", "-k"), testenv.Result{Stdout: "stopped 1 scheduler\n"})
	other.wait()
	other.start(noServer)
	expect(t, "-k", plainly("foss-scheduler", "-k"), testenv.Result{Stdout: "stopped 2 schedulers\n"})
	expect(t, "the status", other.wait(), 0)
}

func TestAgentsOverSSH(t *testing.T) {
	t.Parallel()
	sshd := testenv.NeedProgram(t, "/usr/sbin/sshd")
	if !testenv.UnderSystemd(t) { // for its own loopback, and a /run that sshd may use
		return
	}
	site := newSite(t)
	site.launcher = "systemd"
	site.check(os.MkdirAll("/run/sshd", 0o755))
	for _, key := range []string{"host-key", "key"} {
		testenv.Output(t, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", site.path(key))
	}
	site.write("known", "[127.0.0.1]:2222 "+site.read("host-key.pub"))
	site.write("sshd.conf", fmt.Sprintf("ListenAddress 127.0.0.1:2222\nHostKey %s/host-key\nAuthorizedKeysFile %[1]s/key.pub\nStrictModes no\nPidFile none\n"+
		"PasswordAuthentication no\nKbdInteractiveAuthentication no\nLogLevel ERROR\n", site.dir))
	server := exec.Command(sshd, "-D", "-e", "-f", site.path("sshd.conf"))
	server.Stderr = os.Stderr
	site.check(server.Start())
	t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	testenv.Eventually(t, "sshd", func() bool {
		conn, err := net.Dial("tcp", "127.0.0.1:2222")
		if err == nil {
			conn.Close()
		}
		return err == nil
	})

	site.write("remote", "#!/bin/sh\necho \"$SSH_CONNECTION\" >>\"$0.logins\"\nexec \"${0%/*}/agent\"")
	const ssh = "$ME | ssh -F none -o BatchMode=yes -o IdentitiesOnly=yes -o UserKnownHostsFile=$DIR/known -i $DIR/key -p 2222 127.0.0.1 "
	s := site.scheduler("s", "%Host far 1\nagent=a host=far "+ssh+`"$DIR/remote"`)
	var jobs, want strings.Builder
	for n := range 20 {
		fmt.Fprintf(&jobs, "agent=a host=far | say %d $(touch %s) 'x\n", n, s.path("expanded"))
		fmt.Fprintf(&want, "%d $(touch %s) 'x\n", n, s.path("expanded"))
	}
	expect(t, "twenty jobs", s.try(jobs.String(), "-Iq"), testenv.Result{Stdout: want.String()})
	expect(t, "logins", strings.Count(s.read("remote.logins"), "127.0.0.1 2222\n"), 1)

	result := s.try("a fail\na say next\n", "-Iq")
	expect(t, "the job after a failure", fmt.Sprint(result.Stdout, result.Status), "next\n1")
	expectText(t, result.Stderr, "exited with code 3 before it answered OK")
	expect(t, "-t", s.try("", "-t"), testenv.Result{Stdout: "ok    a on far answered OK\n"})
	s.configure("agent=a " + ssh + "$DIR/missing")
	result = s.try("", "-t")
	expect(t, "-t of a missing remote program", result.Status, 1)
	expectText(t, result.Stdout, "exited with code 127")
}
