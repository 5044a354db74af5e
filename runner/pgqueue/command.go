package pgqueue

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
)

// commandType is the jq_type of a row for the scheduler itself, unless an agent has that name.
const commandType = "command"

func (q *Queue) isCommand(k kind) bool {
	return k.agent == commandType && q.config.Agent(commandType) == nil
}

func (q *Queue) obey(c *claim) {
	defer q.settle(c)
	command := strings.ToLower(strings.Join(strings.Fields(c.args), " "))
	number, isKill := strings.CutPrefix(command, "killjob ")
	switch target, err := strconv.ParseInt(number, 10, 64); {
	case command == "shutdown":
		q.Drain()
	case command == "shutdown now":
		q.halted = true
	case !isKill || err != nil:
		c.fail(fmt.Sprintf(`unknown command %.80q; the commands are "shutdown", "shutdown now" and "killjob JQ_PK"`, c.args))
	default:
		// Whoever runs the row finds that its claim is gone, and stops it.
		if killed, err := query(q.session, pgx.RowTo[rowID], killSQL, target); err != nil && passing(err) {
			c.restart = err.Error()
		} else if err != nil {
			c.fail(err.Error())
		} else if len(killed) == 0 {
			c.fail(fmt.Sprintf("there is no unfinished row %d", target))
		}
	}
}
