package agentconf

import "testing"

func TestParseJobLine(t *testing.T) {
	for line, want := range map[string]JobLine{
		"":                               {Blank: true},
		" \t\r":                          {Blank: true},
		"  # it's a comment":             {Blank: true},
		"\ufeffscan\r":                   {Agent: "scan"},
		"scan 'a|b' caf\xe9 ''":          {Agent: "scan", Args: []string{"a|b", "caf\xe9", ""}},
		"scan agent=x 'a | b'":           {Agent: "scan", Args: []string{"agent=x", "a | b"}},
		"scan agent=x http://h/?a=*":     {Agent: "scan", Args: []string{"agent=x", "http://h/?a=*"}},
		"agent=scan|a":                   {Agent: "scan", Args: []string{"a"}},
		"agent=scan | \t":                {Agent: "scan"},
		"!host=h Agent=scan z a z | x":   {Agent: "scan", Host: "h", Attributes: []string{"a", "z"}, Urgent: true, Args: []string{"x"}},
		"gpu agent=scan | x":             {Agent: "scan", Attributes: []string{"gpu"}, Args: []string{"x"}},
		"agent=scan |  it's $a | \"b \r": {Agent: "scan", Args: []string{"it's $a | \"b "}},
		"host=h | \xa0x":                 {Host: "h", Args: []string{"\xa0x"}},
		"| x":                            {Args: []string{"x"}},
		"scheduler=wait agent=scan |":    {Agent: "scan", Barrier: true},
		"Scheduler=Wait":                 {Barrier: true},
	} {
		got, err := ParseJobLine(line)
		if err != nil {
			t.Errorf("%q: %v", line, err)
		}
		equal(t, line, got, want)
	}
	for line, want := range map[string]string{
		"scan a | b":           `unquoted "|"`,
		"scan host=a | b":      `unquoted "|"`,
		"!scan a | b":          "not followed by attributes",
		"scan it's.txt":        "apostrophe",
		"scan $HOME":           `unquoted "$"`,
		"scan #1.txt":          `unquoted "#"`,
		"'' a":                 "names no agent",
		"agent=scan data":      `no "|"`,
		"agent=scan 'a|b'":     "holds a quote",
		"agent=a agent=b | x":  "given twice",
		"agent=scan | a\x00":   "NUL",
		"scheduler=wait | job": "takes no data",
	} {
		_, err := ParseJobLine(line)
		wantError(t, line, err, want)
	}
}

func BenchmarkParseJobLine(b *testing.B) {
	for name, line := range map[string]string{
		"words":      "scan /srv/uploads/2024/archive-12345.tar.gz 'two words'",
		"attributes": "agent=scan host=localhost | /srv/uploads/2024/archive-12345.tar.gz",
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := ParseJobLine(line); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
