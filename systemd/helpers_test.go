// Package systemd_test runs the shipped units and the examples under a real systemd.
package systemd_test

import (
	"testing"

	"example.org/unit-runner/runner/testenv"
)

// reindex logs what is in the uploads, and then waits for the gate to open.
const reindex = `#!/bin/sh
echo "uploads:" $(ls /srv/uploads) | tee -a $DIR/runs
until [ -e $DIR/gate ]; do sleep 0.02; done
exit $(cat $DIR/gate)
`

// boot returns a shell on a machine that has the units and the examples, or nil
// in the outer run of the test.
func boot(t *testing.T) *testenv.Shell {
	t.Parallel()
	program := testenv.Build(t, "runner")
	if !testenv.UnderSystemd(t, "--overlay") {
		return nil
	}
	sh := testenv.NewShell(t)
	sh.Run(`mount -t tmpfs tmpfs /srv
		mount -t tmpfs tmpfs /home
		rm -rf /etc/runner /var/lib/runner # the overlay shows any that this machine really has
		mkdir -p /srv/uploads /etc/runner/agents.d
		install ` + program + ` /usr/bin/runner
		cp system/* runner.slice runner-submit@.service examples/*.path examples/*.service examples/*.timer /etc/systemd/system
		cp ../packaging/agents.yaml /etc/runner
		cp examples/reindex.yaml /etc/runner/agents.d
		systemd-sysusers - <sysusers.conf 2>&1`)
	sh.Write("/usr/local/bin/reindex", reindex)
	sh.Run("chmod 755 /usr/local/bin/reindex; systemctl daemon-reload; systemctl start runner.socket")
	return sh
}

func override(sh *testenv.Shell, unit, text string) {
	sh.Write("/etc/systemd/system/"+unit+".d/test.conf", text)
	sh.Run("systemctl daemon-reload")
}
