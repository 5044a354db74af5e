package nomadtest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"example.org/unit-runner/runner/testenv"
)

const address = "http://127.0.0.1:4646"

// API calls the server, and fails T on any error.
type API struct{ T testing.TB }

func request(method, path string, body []byte) ([]byte, error) {
	call, err := http.NewRequest(method, address+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(call)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s: %s", path, response.Status, text)
	}
	return text, err
}

// Get decodes the answer from a path.
func Get[T any](a API, path string) T {
	a.T.Helper()
	text, err := request(http.MethodGet, path, nil)
	if err != nil {
		a.T.Fatal(err)
	}
	return testenv.Decode[T](a.T, string(text))
}

func post[Reply, Body any](a API, path string, body Body) Reply {
	a.T.Helper()
	text, err := json.Marshal(body)
	if err == nil {
		text, err = request(http.MethodPost, path, text)
	}
	if err != nil {
		a.T.Fatal(err)
	}
	return testenv.Decode[Reply](a.T, string(text))
}

// Node is a client as the server sees it.
type Node struct {
	ID, Name, Status string
	Attributes       map[string]string
	Drivers          map[string]struct {
		Healthy           bool
		HealthDescription string
	}
}

// Node returns the zero Node for a client that has not registered.
func (a API) Node(name string) Node {
	for _, node := range Get[[]Node](a, "/v1/nodes") {
		if node.Name == name {
			return Get[Node](a, "/v1/node/"+node.ID)
		}
	}
	return Node{}
}

// Job is a parameterized job with one task, named "task", that Nomad does not reschedule.
type Job struct {
	Name string
	// Node is the only client to run on, if it is not empty.
	Node     string
	Restarts int
	// Task is the body of the task block.
	Task string
}

// Register adds a job that takes a payload and the metadata "n".
func (a API) Register(job Job) {
	a.T.Helper()
	hcl := fmt.Sprintf(`job %q {
  type = "batch"
  parameterized { meta_optional = ["n"] }
  constraint {
    attribute = "${node.unique.name}"
    regexp    = "^%s"
  }
  group "group" {
    restart {
      attempts = %d
      delay    = "1ms"
      mode     = "fail"
    }
    reschedule { attempts = 0 }
    task "task" {
      %s
      resources {
        cpu    = 1
        memory = 10
      }
    }
  }
}`, job.Name, job.Node, job.Restarts, job.Task)
	parsed := post[json.RawMessage](a, "/v1/jobs/parse", struct{ JobHCL string }{hcl})
	post[struct{}](a, "/v1/jobs", struct{ Job json.RawMessage }{parsed})
}

// Dispatch returns the id of the new job. It has no metadata if n is empty.
func (a API) Dispatch(job, n, payload string) string {
	a.T.Helper()
	body := struct {
		Meta    map[string]string
		Payload []byte
	}{Payload: []byte(payload)}
	if n != "" {
		body.Meta = map[string]string{"n": n}
	}
	return post[struct{ DispatchedJobID string }](a, "/v1/job/"+job+"/dispatch", body).DispatchedJobID
}

// Stop stops a job, and does not wait.
func (a API) Stop(job string) {
	a.T.Helper()
	if _, err := request(http.MethodDelete, "/v1/job/"+url.PathEscape(job), nil); err != nil {
		a.T.Fatal(err)
	}
}

// Alloc is an allocation.
type Alloc struct {
	ID, NodeName, ClientStatus string
	TaskStates                 map[string]struct{ Events []Event }
}

// Event is one of a task's.
type Event struct {
	Type, DisplayMessage string
	ExitCode, Signal     int
	Details              map[string]string
}

// Over reports whether the allocation has ended.
func (a Alloc) Over() bool { return a.ClientStatus == "complete" || a.ClientStatus == "failed" }

// Events returns those of a type.
func (a Alloc) Events(kind string) (events []Event) {
	for _, task := range a.TaskStates {
		events = append(events, task.Events...)
	}
	return slices.DeleteFunc(events, func(e Event) bool { return e.Type != kind })
}

// Says reports whether an event holds the text.
func (a Alloc) Says(text string) bool { return strings.Contains(fmt.Sprint(a.TaskStates), text) }

// Await returns a job's only allocation, once it passes a test.
func (a API) Await(job, what string, test func(Alloc) bool) Alloc {
	a.T.Helper()
	var allocs []Alloc
	passed := false
	defer func() {
		if !passed {
			a.T.Logf("the allocations of %s: %+v", job, allocs)
		}
	}()
	testenv.Eventually(a.T, job+": "+what, func() bool {
		allocs = Get[[]Alloc](a, "/v1/job/"+url.PathEscape(job)+"/allocations")
		passed = len(allocs) == 1 && test(allocs[0])
		return passed
	})
	return allocs[0]
}

// AwaitEnd returns a job's allocation once it is over.
func (a API) AwaitEnd(job string) Alloc {
	a.T.Helper()
	return a.Await(job, "its end", Alloc.Over)
}

// AwaitEvent returns a job's allocation once an event holds the text.
func (a API) AwaitEvent(job, text string) Alloc {
	a.T.Helper()
	return a.Await(job, "an event with "+text, func(alloc Alloc) bool { return alloc.Says(text) })
}

// Logs returns what nomad alloc logs prints for "stdout" or "stderr", or why it cannot.
func (a API) Logs(alloc Alloc, stream string) string {
	text, err := request(http.MethodGet, "/v1/client/fs/logs/"+alloc.ID+"?task=task&plain=true&origin=start&type="+stream, nil)
	if err != nil {
		return err.Error()
	}
	return string(text)
}
