package packaging_test

import (
	"slices"
	"strings"
	"testing"

	"example.org/unit-runner/runner/journal"
	"example.org/unit-runner/runner/testenv"
)

func TestWorksAsInstalled(t *testing.T) {
	sh := installed(t)
	if sh == nil {
		return
	}
	sh.Expect("systemd-analyze verify runner.socket runner.service runner.slice runner-submit@x.service 2>&1", "")
	sh.Expect("systemctl is-enabled runner.socket runner.service; systemctl is-active runner.socket runner.service", "enabled\nenabled\nactive\nactive")
	sh.Expect("runner reload 2>&1", "reloaded")
	sh.Expect(as("member")+"runner exec selftest", sh.Run("id runner-job"))
	sh.Expect("stat -c '%a %U:%G' /run/runner/runner.sock /var/lib/runner", "660 root:runner\n700 root:root")
	sh.Expect("/usr/libexec/runner/watershed -d $DIR/shed echo once", "once")
	sh.Expect("echo job | /usr/libexec/runner/engine-shell name 'echo got %{1}' | grep got", "got job")

	// The commented settings are valid too.
	sh.Run(`sed -E 's/^( *)#([a-z]|  )/\1\2/' /etc/runner/agents.yaml >$DIR/all.yaml; runner check -c $DIR/all.yaml | grep reindex`)
}

func TestOnlyMembersSubmit(t *testing.T) {
	sh := installed(t)
	if sh == nil {
		return
	}
	sh.Write("/etc/runner/agents.d/who.yaml", "agents: {who: {command: id -un}, nested: {command: runner submit who}}")
	sh.Write("/etc/runner/agents.d/old.conf", "agent=shout | tr a-z A-Z\n")
	sh.Run(as("member") + "runner reload")
	sh.Expect(as("member")+"runner submit --wait who; runner logs 1", "1\nrunner-job")
	sh.Expect(as("member")+"runner exec shout quiet", "QUIET")

	for _, script := range []string{as("outsider") + "runner submit who", as("member") + "runner exec nested"} {
		if result := sh.Try(script); result.Status != 125 || !strings.Contains(result.Stderr, "join the group runner") {
			t.Errorf("%s: %+v", script, result)
		}
	}
	if jobs := testenv.Decode[[]testenv.Job](t, sh.Run("runner list --json --agent who")); len(jobs) != 1 {
		t.Errorf("a refused job was queued: %+v", jobs)
	}
}

const gated = `
hosts: {localhost: {slots: 3}}
agents:
  long:
    command: [sh, -c, 'echo started | tee -a $DIR/starts; until [ -e $DIR/gate ]; do sleep 0.02; done; echo ended']
  note:
    command: [sh, -c, 'echo $1 >>$DIR/notes', sh]
`

// startLongRun leaves job 1 running and job 2 waiting, until $DIR/gate exists.
func startLongRun(sh *testenv.Shell) {
	sh.Write("/etc/runner/agents.yaml", gated)
	sh.Run("runner reload; runner submit long")
	sh.Await("cat $DIR/starts", "started")
	sh.Run("runner submit long")
}

func TestReinstallLosesAndRefusesNothing(t *testing.T) {
	sh := installed(t)
	if sh == nil {
		return
	}
	startLongRun(sh)
	follower := testenv.Background(t, sh.Command("runner logs -f 1"))
	var streams []func() testenv.Result
	for _, name := range []string{"a", "b"} {
		streams = append(streams, testenv.Background(t, sh.Command(as("member")+
			"sh -ec 'until [ -e $DIR/enough ]; do n=$((n + 1)); runner submit note "+name+"$n >/dev/null; echo "+name+"$n; sleep 0.01; done'")))
	}
	sh.Await("cat $DIR/notes", "a1")

	const identities = "systemctl show -P InvocationID runner.socket runner.service"
	for range 3 {
		before := strings.Fields(sh.Run(identities))
		sh.Run("dpkg -i $DIR/runner.deb")
		if after := strings.Fields(sh.Run(identities)); after[0] != before[0] || after[1] == before[1] {
			t.Errorf("only the daemon should restart, but the socket and it went from %v to %v", before, after)
		}
	}
	sh.Run("touch $DIR/enough")
	var submitted []string
	for _, wait := range streams {
		result := wait()
		if result.Status != 0 || result.Stderr != "" {
			t.Errorf("a submit was refused: %s", result.Stderr)
		}
		submitted = append(submitted, strings.Fields(result.Stdout)...)
	}
	if first, second := sh.Show("1"), sh.Show("2"); first.State != "running" || second.State != "waiting" {
		t.Errorf("after the upgrades: %+v, %+v", first, second)
	}

	sh.Run("touch $DIR/gate; runner wait 1 2; runner wait --all")
	sh.Expect("cat $DIR/starts", "started\nstarted")
	if result := follower(); result.Stdout != "started\nended\n" {
		t.Errorf("the follower of the live run: %+v", result)
	}
	ran := strings.Fields(sh.Run("cat $DIR/notes"))
	slices.Sort(ran)
	if slices.Sort(submitted); !slices.Equal(ran, submitted) {
		t.Errorf("submitted %v\nran %v", submitted, ran)
	}
	t.Logf("%d jobs", len(ran))
}

func TestUpgradeKeepsTheDaemonIfTheConfigurationIsBad(t *testing.T) {
	sh := installed(t)
	if sh == nil {
		return
	}
	sh.Write("/etc/runner/agents.d/half-written.yaml", "agents: [")
	if said := sh.Run("dpkg -i $DIR/runner.deb 2>&1"); !strings.Contains(said, "half-written.yaml:1") {
		t.Errorf("the upgrade did not name the file:\n%s", said)
	}
	sh.Expect("runner exec selftest", sh.Run("id runner-job"))
}

func TestRemovalKeepsTheStateAndPurgeDeletesIt(t *testing.T) {
	sh := installed(t)
	if sh == nil {
		return
	}
	startLongRun(sh)
	unit := sh.Show("1").Unit
	sh.Run("dpkg -r unit-runner; test ! -e /usr/bin/runner; test ! -e /run/runner/runner.sock")
	sh.Expect("systemctl is-active runner.socket runner.service "+unit, "inactive\ninactive\nactive")
	sh.Run("touch $DIR/gate")
	sh.Await("systemctl is-active "+unit, "inactive")

	sh.Run("dpkg -i $DIR/runner.deb; runner wait 1 2")
	sh.Expect("runner logs 1; cat $DIR/starts", "started\nended\nstarted\nstarted")

	sh.Run("rm $DIR/gate $DIR/starts; runner submit long")
	sh.Await("cat $DIR/starts", "started")
	unit = sh.Show("3").Unit
	sh.Run("dpkg -P unit-runner")
	sh.Expect("systemctl show -P MainPID "+unit, "0")
	sh.Expect(`find /etc/runner /var/lib/runner /etc/systemd /var/lib/systemd -name '*runner*' 2>/dev/null || true`, "")
}

func TestAnotherPackageAddsAnAgent(t *testing.T) {
	sh := installed(t)
	if sh == nil {
		return
	}
	sh.Write("$DIR/greeter/DEBIAN/control", "Package: greeter\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: an agent\nDepends: unit-runner\n")
	sh.Write("$DIR/greeter/DEBIAN/conffiles", "/etc/runner/agents.d/greeter.yaml\n")
	sh.Write("$DIR/greeter/etc/runner/agents.d/greeter.yaml", "agents: {greet: {command: echo hello}}")
	sh.Run("dpkg-deb -b $DIR/greeter; dpkg -i $DIR/greeter.deb")
	sh.Expect("runner exec greet you", "hello you")
	sh.Run("dpkg -P greeter")
	if result := sh.Try("runner submit greet"); result.Status != 125 {
		t.Errorf("the agent outlived its package: %+v", result)
	}
}

func TestUserUnits(t *testing.T) {
	sh := installed(t)
	if sh == nil {
		return
	}
	testenv.StartUserManager(t, "member")
	member := as("member")
	sh.Expect(member+"runner exec selftest", sh.Run("id runner-job")) // the package enables no account's own daemon
	sh.Expect(member+"systemd-analyze --user verify runner.socket runner.service runner.slice runner-submit@x.service 2>&1", "")

	const config = "/home/member/.config/runner/agents.yaml"
	sh.Write(config, "agents: {who: {command: id -un}}")
	sh.Run("chown -R member /home/member; " + member + "systemctl --user enable --now runner")
	sh.Expect(member+"runner exec who", "member")

	sh.Write(config, "agents: {where: {command: grep -om1 'user@.*/runner.slice' /proc/self/cgroup}}")
	sh.Run(member + "sh -ec 'systemctl --user reload runner; systemctl --user stop runner.service; systemctl --user start runner-submit@where; runner wait 2'")
	sh.Expect(member+"runner logs 2", "user@"+sh.Run("id -u member")+".service/runner.slice")
	sh.Run("test -d /home/member/.local/state/runner")
}

func TestCatalogExplainsEveryEvent(t *testing.T) {
	sh := installed(t)
	if sh == nil {
		return
	}
	for _, id := range journal.MessageIDs {
		if id != "" {
			sh.Run("journalctl --dump-catalog " + id + " | grep 'Defined-By: runner'")
		}
	}
	sh.Run("runner exec selftest")
	sh.Await("journalctl -x RUNNER_JOB=1", "Subject: selftest finished: exited")
}

func TestCompletion(t *testing.T) {
	for _, program := range []string{"tmux", "zsh", "fish"} {
		testenv.NeedProgram(t, program)
	}
	sh := installed(t)
	if sh == nil {
		return
	}
	sh.Run("runner exec selftest")
	sh.Write("/home/member/.bashrc", ". /usr/share/bash-completion/bash_completion; PS1='ready> '")
	sh.Write("/home/member/.zshrc", "autoload -U compinit; compinit; PS1='ready> '")
	sh.Write("/home/member/.config/fish/config.fish", "function fish_prompt; echo 'ready> '; end; set fish_autosuggestion_enabled 0")
	// Or fish would first read every man page.
	sh.Run("mkdir -p /home/member/.local/share/fish/generated_completions; chown -R member /home/member")

	for _, shell := range []string{"bash", "zsh", "fish"} {
		tmux := as("member") + "LC_ALL=C.UTF-8 tmux -S $DIR/" + shell + ".tmux "
		sh.Run(tmux + "new-session -d -c /home/member " + shell)
		sh.Await(tmux+"capture-pane -p", "ready>")
		for typed, completed := range map[string]string{"runner subm": "runner submit", "runner exec self": "runner exec selftest", "runner show ": "runner show 1"} {
			sh.Run(tmux + "send-keys C-u '" + typed + "' Tab")
			sh.Await(tmux+"capture-pane -p", "ready> "+completed+"\n")
		}
		sh.Run(tmux + "kill-server")
	}
}
