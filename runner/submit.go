package runner

import (
	"cmp"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"example.org/unit-runner/runner/api"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/sched"
)

// diskReserve is left for the results of jobs that have been accepted.
const diskReserve = 8 << 20

func (d *Daemon) submit(c *call, orders []api.Order) (admissions []model.Admission, err error) {
	for _, order := range orders {
		if err := checkOrder(c, order); err != nil {
			return nil, err
		}
	}
	noRoom := d.diskRefusal()
	saveErr := d.durably(c, func() (added []model.JobID) {
		for _, order := range orders {
			answers, known := d.answered(order)
			if !known {
				answers = d.admit(order, c.peer.Uid, cmp.Or(d.trouble, noRoom))
				for _, answer := range answers {
					if answer.Error == nil {
						added = append(added, answer.ID)
					}
				}
			}
			admissions = append(admissions, answers...)
		}
		return added
	})
	return admissions, saveErr
}

func checkOrder(c *call, order api.Order) error {
	if size := api.TokenSize(order.Token); size > api.MaxToken {
		return model.Invalid.Errorf("the token has %d bytes, and the limit is %d", size, api.MaxToken)
	}
	// Alone overrides the configuration, which only a program with the daemon inside it may do.
	if slices.ContainsFunc(order.Specs, func(spec model.Spec) bool { return spec.Alone }) && int(c.peer.Pid) != os.Getpid() {
		return model.Denied.Errorf("only the agent's coalesce can give a job a run of its own")
	}
	return nil
}

// answered returns what an order was told before, if its token is known.
func (d *Daemon) answered(order api.Order) (answers []model.Admission, known bool) {
	if order.Token == "" {
		return nil, false
	}
	answers, err := d.receipts[order.Token], error(nil)
	if answers == nil {
		answers, err = d.store.Receipt(order.Token)
	}
	switch {
	case err != nil:
		return refuse(order, model.Unavailable.Wrap(err)), true
	case answers != nil && len(answers) != len(order.Specs):
		return refuse(order, model.Invalid.Errorf("the token was used for %d jobs, not %d", len(answers), len(order.Specs))), true
	}
	return answers, answers != nil
}

func refuse(order api.Order, refusal *model.Error) []model.Admission {
	return slices.Repeat([]model.Admission{{Error: refusal}}, len(order.Specs))
}

func (d *Daemon) admit(order api.Order, uid uint32, refusal *model.Error) []model.Admission {
	if refusal != nil {
		return refuse(order, refusal)
	}
	answers, accepted := make([]model.Admission, len(order.Specs)), false
	for i, spec := range order.Specs {
		past, err := d.past(spec.After)
		if err != nil {
			answers[i].Error = model.Unavailable.Wrap(err)
			continue
		}
		answers[i] = d.core.Submit(spec, uid, past)
		accepted = accepted || answers[i].Error == nil
	}
	if accepted && order.Token != "" {
		d.receipts[order.Token] = answers
		d.core.Remember(model.Receipt{Token: order.Token, Admissions: answers})
	}
	return answers
}

// past looks up those of the jobs that the core has left to the store.
func (d *Daemon) past(ids []model.JobID) (sched.History, error) {
	return d.store.Jobs(slices.DeleteFunc(slices.Clone(ids), d.core.Knows)...)
}

func (d *Daemon) diskRefusal() *model.Error {
	var disk unix.Statfs_t
	if err := unix.Fstatfs(int(d.unitDir.Fd()), &disk); err != nil || disk.Blocks == 0 || disk.Bavail*uint64(disk.Bsize) >= diskReserve {
		return nil
	}
	return model.Unavailable.Errorf("the disk is full: %s has less than %d MiB free", d.options.StateDir, diskReserve>>20)
}
