package sched_test

import (
	"strings"
	"testing"
	"time"

	"example.org/unit-runner/runner/sched"
)

func TestForecast(t *testing.T) {
	const plain = "agents: {a: {command: x}}"
	for _, c := range []struct {
		name, config string
		took         time.Duration
		want         string // what each of three ends foresees
	}{
		{"brief runs", oneSlot + plain, time.Millisecond, "23 34 45"},
		{"as many as can run", "hosts: {localhost: {slots: 2}}\n" + plain, time.Millisecond, "345 46 57"},
		{"long runs", oneSlot + plain, time.Second, "2 3 4"},
		{"a sandbox", oneSlot + "agents: {a: {command: x, unit: {PrivateTmp: yes}}}", time.Millisecond, "  "},
		{"a choice of hosts", "hosts: {h: {slots: 1}, i: {slots: 1}}\n" + plain, time.Millisecond, "3 4 5"},
	} {
		t.Run(c.name, func(t *testing.T) {
			h := start(t, c.config)
			h.flood("a", 9)
			var got []string
			for range 3 {
				h.gone(h.report("", sched.Report{Result: exited(0), Started: h.now, Ended: h.now.Add(c.took)}))
				var jobs []byte
				for _, launch := range h.Forecast() {
					jobs = append(jobs, '0'+byte(launch.Members[0].ID))
					if launch.Record.Name != unitName("a", launch.Unit) {
						t.Errorf("unit %d is named %s", launch.Unit, launch.Record.Name)
					}
				}
				got = append(got, string(jobs))
			}
			if strings.Join(got, " ") != c.want {
				t.Errorf("foresaw jobs %q, want %q", got, c.want)
			}
		})
	}
}
