package agentconf

import (
	"errors"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Warnings returns what would keep a valid configuration from working on this
// machine: a missing program, account or directory. It also names attributes
// that look like a misspelled key, since those set nothing.
func (c *Config) Warnings() Problems {
	var warnings Problems
	if len(c.Agents) == 0 {
		warnings = append(warnings, Problem{Message: "the configuration defines no agent"})
	}
	askedAccounts := map[string]bool{} // one warning will do for each
	for p := range c.Programs() {
		if !programExists(p) {
			warnings = append(warnings, Problem{p.At, "program " + quote(p.Command[0]) + " is missing or not executable", "install it, or correct its path"})
		}
		if !askedAccounts[p.User] && !accountExists(p.User) {
			warnings = append(warnings, Problem{p.At, "account " + quote(p.User) + " does not exist", "create it, or set user"})
		}
		askedAccounts[p.User] = true
		if p.Dir != "" && !directoryExists(p.Dir) {
			warnings = append(warnings, Problem{p.At, "directory " + quote(p.Dir) + " does not exist", "create it, or correct dir"})
		}
	}
	warnings = append(warnings, c.misspelledAttributes()...)
	return warnings.tidy(c.fileOrder)
}

// programExists gives the benefit of the doubt to a path that the caller may
// not look at, as the agent's account may.
func programExists(p *Program) bool {
	name := p.Command[0]
	executable := func(path string) bool {
		if !filepath.IsAbs(path) {
			path = filepath.Join(p.Dir, path)
		}
		info, err := os.Stat(path)
		return errors.Is(err, os.ErrPermission) || err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
	}
	if strings.Contains(name, "/") {
		return executable(name)
	}
	for _, variable := range p.Env {
		if dirs, found := strings.CutPrefix(variable, "PATH="); found {
			return slices.ContainsFunc(filepath.SplitList(dirs), func(dir string) bool { return executable(filepath.Join(dir, name)) })
		}
	}
	_, err := exec.LookPath(name)
	return err == nil
}

// accountExists accepts any numeric id, which needs no entry to be run as.
func accountExists(name string) bool {
	if _, err := strconv.ParseUint(name, 10, 32); err == nil || name == "" {
		return true
	}
	_, err := user.Lookup(name)
	return err == nil
}

func directoryExists(path string) bool {
	info, err := os.Stat(path)
	return errors.Is(err, os.ErrPermission) || err == nil && info.IsDir()
}

func (c *Config) misspelledAttributes() Problems {
	var warnings Problems
	keys := strings.Fields("host " + attributeKeys)
	for _, agent := range c.Agents {
		for _, placement := range agent.Placements {
			for _, word := range placement.Attributes {
				name, _, isPair := strings.Cut(word, "=")
				if !isPair || hasWord(attributeKeys, strings.ToLower(name)) {
					continue
				}
				// Short labels, such as gpu=1, are often one letter from a key.
				if key := Nearest(name, keys); len(key) > 3 {
					warnings = append(warnings, Problem{placement.Program.At, "attribute " + quote(word) + " sets nothing", "did you mean " + key + "=?"})
				}
			}
		}
	}
	return warnings
}
