// Package metrics turns a daemon's status into Prometheus metrics.
package metrics

import (
	"fmt"
	"strconv"
	"strings"

	"example.org/unit-runner/coalesce"
	"example.org/unit-runner/runner/model"
)

// Type is a Prometheus metric type.
type Type string

// The types.
const (
	Gauge     Type = "gauge"
	Counter   Type = "counter"
	Histogram Type = "histogram"
)

// Family is a metric and its samples.
type Family struct {
	Name    string   `json:"name"`
	Type    Type     `json:"type"`
	Help    string   `json:"help"`
	Samples []Sample `json:"samples"`
}

// Sample is one value. Suffix follows the family's name, in a histogram.
type Sample struct {
	Suffix string  `json:"suffix,omitempty"`
	Labels []Label `json:"labels,omitempty"`
	Value  float64 `json:"value"`
}

// Label tells a sample from the others of its family.
type Label struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

func (f *Family) add(value float64, labels ...Label) {
	f.Samples = append(f.Samples, Sample{Labels: labels, Value: value})
}

func (f *Family) addHistogram(h model.Histogram, label Label) {
	count := 0.0
	for i, inBucket := range h.Buckets {
		bound := "+Inf"
		if i < len(model.HistogramBounds) {
			bound = number(model.HistogramBounds[i].Seconds())
		}
		count += float64(inBucket)
		f.Samples = append(f.Samples, Sample{"_bucket", []Label{label, {"le", bound}}, count})
	}
	f.Samples = append(f.Samples, Sample{"_sum", []Label{label}, h.Seconds}, Sample{"_count", []Label{label}, count})
}

// Of returns the metrics of a status that includes ages.
func Of(status model.Status) (families []*Family) {
	family := func(name string, kind Type, help string) *Family {
		families = append(families, &Family{Name: "runner_" + name, Type: kind, Help: help, Samples: []Sample{}})
		return families[len(families)-1]
	}
	waiting := family("jobs_waiting", Gauge, "Jobs that wait.")
	running := family("jobs_running", Gauge, "Jobs in live runs.")
	oldest := family("oldest_wait_seconds", Gauge, "Age of the oldest waiting job.")
	submitted := family("jobs_submitted_total", Counter, "Jobs accepted.")
	collapsed := family("jobs_collapsed_total", Counter, "Runs saved by coalescing.")
	finished := family("jobs_finished_total", Counter, "Jobs finished, by state.")
	runs := family("runs_total", Counter, "Runs ended, by kind of result.")
	waited := family("run_wait_seconds", Histogram, "How long each run's oldest job waited.")
	ran := family("run_duration_seconds", Histogram, "How long runs took.")
	for _, a := range status.Agents {
		agent, age := Label{"agent", a.Tally.Agent}, 0.0
		if a.OldestWaiting != 0 {
			age = max(status.Now.Sub(a.OldestWaiting), 0).Seconds()
		}
		waiting.add(float64(a.Waiting), agent)
		running.add(float64(a.Running), agent)
		oldest.add(age, agent)
		submitted.add(float64(a.Tally.Submitted), agent)
		collapsed.add(float64(a.Tally.Collapsed), agent)
		for state := model.Succeeded; state < model.StateCount; state++ {
			finished.add(float64(a.Tally.Jobs[state]), agent, Label{"state", state.String()})
		}
		for kind := range coalesce.DependencyFailed { // the last kind, which no run has
			runs.add(float64(a.Tally.Runs[kind]), agent, Label{"result", kind.String()})
		}
		waited.addHistogram(a.Tally.Waited, agent)
		ran.addHistogram(a.Tally.Ran, agent)
	}
	slots := family("host_slots", Gauge, "Slots of a host, without its urgent ones.")
	used := family("host_slots_used", Gauge, "Slots held by runs and warm agents.")
	for _, host := range status.Hosts {
		slots.add(float64(host.Slots), Label{"host", host.Name})
		used.add(float64(host.Used), Label{"host", host.Name})
	}
	family("pauses", Gauge, "Pauses in force.").add(float64(len(status.Paused)))
	family("resources_needing_recovery", Gauge, "Resources that admit no run.").add(float64(len(status.Resources)))
	family("refusing_jobs", Gauge, "1 while the disk cannot take new jobs.").add(float64(min(len(status.Trouble), 1)))
	return families
}

// Text returns metrics in the Prometheus text format.
func Text(families []*Family) string {
	var out strings.Builder
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	for _, f := range families {
		fmt.Fprintf(&out, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", f.Name, f.Help, f.Type)
		for _, sample := range f.Samples {
			out.WriteString(f.Name + sample.Suffix)
			separator, end := "{", " "
			for _, label := range sample.Labels {
				out.WriteString(separator + label.Name + `="` + escape.Replace(strings.ToValidUTF8(label.Value, "?")) + `"`)
				separator, end = ",", "} "
			}
			out.WriteString(end + number(sample.Value) + "\n")
		}
	}
	return out.String()
}

func number(value float64) string { return strconv.FormatFloat(value, 'f', -1, 64) }
