package pgqueue

import (
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"example.org/unit-runner/runner/display"
)

// endBit is what a result adds to jq_end_bits.
type endBit int16

const (
	requeued endBit = iota
	completed
	failed
)

const maxReason = 500

// verdict is how a claim ends.
type verdict struct {
	bit    endBit
	reason string
}

// text is the jq_endtext. Escaping leaves nothing that a text column refuses.
func (v verdict) text() string {
	word := [...]string{requeued: "Restart", completed: "Completed", failed: "Failed"}[v.bit]
	if v.reason == "" {
		return word
	}
	return word + ": " + display.Escape(v.reason[:min(len(v.reason), maxReason)])
}

// settle gives a claim its verdict, if nothing is left to wait for.
func (q *Queue) settle(c *claim) {
	switch {
	case c.over() || len(c.jobs) > 0 || c.fan.unfinished():
	case c.restart != "":
		c.verdict = &verdict{requeued, c.restart}
	case c.failures > 0 && c.fan.size > 0:
		c.verdict = &verdict{failed, fmt.Sprintf("%d of %d items failed; the first: %s", c.failures, c.fan.size, c.failure)}
	case c.failures > 0:
		c.verdict = &verdict{failed, c.failure}
	case c.repeat && c.fan.size > 0:
		c.verdict = &verdict{requeued, "jq_repeat"}
	default:
		c.verdict = &verdict{bit: completed}
	}
}

// writeBack ends the claims that are over. It forgets one only when the database
// has confirmed that, so after an error they are all written again.
func (q *Queue) writeBack() error {
	over := slices.DeleteFunc(q.allClaims(), func(c *claim) bool { return !c.over() || time.Since(c.refused) < tick })
	if len(over) == 0 {
		return nil
	}
	written, err := q.write(over)
	// One row that a constraint or trigger objects to must not hold back the others.
	if err != nil && !passing(err) && len(over) > 1 {
		for _, c := range over {
			one, _ := q.write([]*claim{c})
			written = append(written, one...)
		}
	}
	if err != nil && !passing(err) {
		for _, c := range over {
			if q.claims[c.ID] == c && c.refused.IsZero() {
				q.log.Error("cannot write a result; it will be tried again", "jq_pk", c.ID, "error", err)
			}
			c.refused = time.Now()
		}
		err = nil
	}
	q.ready.written = append(q.ready.written, written...)
	return err
}

func (q *Queue) write(claims []*claim) (written []rowID, err error) {
	var (
		ids           []rowID
		since         []time.Time
		bits          []endBit
		texts         []string
		items, worked []int64
	)
	for _, c := range claims {
		ids, since, bits, texts = append(ids, c.ID), append(since, c.Since), append(bits, c.verdict.bit), append(texts, c.verdict.text())
		items, worked = append(items, c.items), append(worked, int64(c.worked.Round(time.Second)/time.Second))
	}
	written, err = query(q.session, pgx.RowTo[rowID], writeSQL, q.owner, ids, since, bits, texts, items, worked)
	for _, id := range written {
		v := q.claims[id].verdict
		if delete(q.claims, id); v.bit != requeued {
			delete(q.losses, id)
		}
		if v.bit == failed {
			q.log.Warn("a row failed", "jq_pk", id, "jq_endtext", v.text())
		} else if q.log.IsDebug() {
			q.log.Debug("written back", "jq_pk", id, "jq_endtext", v.text())
		}
	}
	return written, err
}
