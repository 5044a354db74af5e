package agentconf

import "strings"

// Row is how many runs of an agent's command a host may have at once.
type Row struct {
	Name    string   `json:"name"`
	Host    string   `json:"host"`
	Max     int      `json:"max"`
	Command []string `json:"command"`
}

// Rows returns one row for each agent, host and command, in file order.
// Placements that differ only in their attributes add up.
func (c *Config) Rows() []Row {
	rows := make([]Row, 0, len(c.Agents))
	for _, agent := range c.Agents {
		index := map[[2]string]int{}
		for _, p := range agent.Placements {
			key := [2]string{p.Host, strings.Join(p.Program.Command, "\x00")}
			if _, seen := index[key]; !seen {
				index[key] = len(rows)
				rows = append(rows, Row{Name: agent.Name, Host: p.Host, Command: p.Program.Command})
			}
			rows[index[key]].Max += p.Max
		}
	}
	return rows
}
