package agentconf

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the candidate that word is most likely a misspelling of, or
// "" if none is near. Letter case is ignored, and the first of equals wins.
func Nearest(word string, candidates []string) string {
	word = strings.ToLower(word)
	nearest, least := "", min(max(len(word)/3, 1), 3)+1
	for _, candidate := range candidates {
		if max(len(word)-len(candidate), len(candidate)-len(word)) >= least {
			continue
		}
		if edits := typos(word, strings.ToLower(candidate)); edits < least && edits < len(word) {
			nearest, least = candidate, edits
		}
	}
	return nearest
}

// typos is the edit distance, except that two swapped letters are one slip.
func typos(a, b string) int {
	edits := levenshtein.ComputeDistance(a, b)
	if edits != 2 || len(a) != len(b) {
		return edits
	}
	for i := range len(a) - 1 {
		if a[i] != b[i] && a[i] == b[i+1] && a[i+1] == b[i] && a[i+2:] == b[i+2:] {
			return 1
		}
	}
	return edits
}

// suggestionBudget bounds the letters compared for one configuration, so that
// thousands of errors among thousands of names do not take quadratic time.
const suggestionBudget = 20_000_000

// suggest returns a hint that names the nearest candidate, or else otherwise.
func (l *loader) suggest(word string, candidates []string, otherwise string) string {
	if l.compared > suggestionBudget || len(word) > 2*maxNameBytes {
		return otherwise
	}
	l.compared += (len(word)*len(word) + 1) * len(candidates)
	if nearest := Nearest(word, candidates); nearest != "" {
		return "did you mean " + quote(nearest) + "?"
	}
	return otherwise
}
