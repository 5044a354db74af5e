package recovery

import (
	"os"
	"sync"
	"testing"

	"example.org/unit-runner/runner/filelock"
)

// These tests put guards' steps in the orders that whole programs rarely hit.

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// arrive returns a new guard's view, which must call for the given step.
func arrive(t *testing.T, path string, want Step) *directory {
	t.Helper()
	d := must(openDirectory(path))
	t.Cleanup(d.close)
	if got := must(d.observe()).Next(); got != want {
		t.Fatalf("got step %d, want %d", got, want)
	}
	return d
}

func user(t *testing.T, path string) *directory {
	t.Helper()
	d := arrive(t, path, Admit)
	check(t, d.register())
	return d
}

func TestCleanExitBetweenOpenAndLockIsNoCrash(t *testing.T) {
	leaver := user(t, t.TempDir())
	probe := must(os.Open(leaver.join(leaver.userName)))
	defer probe.Close()
	check(t, leaver.deregister())
	leaver.close()
	if must(abandoned(probe)) {
		t.Error("a clean exit was taken for a crash")
	}
}

func TestProbeHidesNoDeath(t *testing.T) {
	path := t.TempDir()
	victim, witness := user(t, path), user(t, path)
	victim.close()
	probe := must(os.Open(victim.join(victim.userName)))
	defer probe.Close()
	if !must(abandoned(probe)) {
		t.Error("the first scanner missed the death")
	}
	// The first scanner has stalled, holding its probe.
	if must(witness.watch()).Next() != StopUsers {
		t.Error("the second scanner missed the death")
	}
}

func TestComingAndGoingIsNoCrash(t *testing.T) {
	path := t.TempDir()
	witness := user(t, path)
	done := make(chan struct{})
	var scanning sync.WaitGroup
	defer scanning.Wait()
	defer close(done)
	scanning.Go(func() {
		for {
			select {
			case <-done:
				return
			default:
			}
			if must(witness.marked()) {
				t.Error("saw a crash where there was none")
				return
			}
		}
	})
	for range 200 {
		d := user(t, path)
		check(t, d.deregister())
		d.close()
	}
}

func TestRecoveryWaitsForAUserThatHasNoFileYet(t *testing.T) {
	path := t.TempDir()
	victim, entering := user(t, path), arrive(t, path, Admit)
	victim.close()
	arrive(t, path, StopUsers)
	entering.close()
	arrive(t, path, Recover)
}

func TestRecoveryExcludesEveryoneUntilItsLockIsFree(t *testing.T) {
	path := t.TempDir()
	user(t, path).close()
	recoverer := arrive(t, path, Recover)
	arrive(t, path, StopUsers)
	check(t, recoverer.clearMarks())
	arrive(t, path, Wait)
	recoverer.close()
	arrive(t, path, Admit)
}

func TestScanIsCheckedAgainUnderTheLock(t *testing.T) {
	path := t.TempDir()
	slow := must(openDirectory(path))
	defer slow.close()

	before := must(slow.marked())
	user(t, path).close()
	if must(slow.confirm(before)).Next() != Recover {
		t.Error("a guard got in after a death")
	}
	check(t, filelock.Take(slow.lock, filelock.Unlocked))

	before = must(slow.marked())
	quick := arrive(t, path, Recover)
	check(t, quick.clearMarks())
	quick.close()
	if must(slow.confirm(before)).Next() != Admit {
		t.Error("one death caused two recoveries")
	}
}

func TestWaitingGuardHoldsNoLock(t *testing.T) {
	path := t.TempDir()
	victim, other := user(t, path), user(t, path)
	victim.close()
	arrive(t, path, StopUsers)
	if !must(filelock.Try(other.lock, filelock.Exclusive)) {
		t.Error("a guard that only waits keeps recovery out")
	}
}
