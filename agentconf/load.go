package agentconf

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// Load reads the file DIR/NAME.EXT and, in name order, its drop-ins in
// DIR/NAME.d. Any error is Problems.
func Load(path string, o Options) (*Config, error) {
	paths, problems := dropIns(strings.TrimSuffix(path, filepath.Ext(path)) + ".d")
	var files []File
	for _, name := range slices.Insert(paths, 0, path) {
		data, err := readFile(name)
		if err != nil {
			problems = append(problems, unreadable(name, err))
		}
		files = append(files, File{Name: name, Data: data})
	}
	if problems != nil {
		return nil, problems
	}
	return Parse(files, o)
}

// readFile stops one byte past the limit, which is enough for Parse to refuse.
func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, maxFileBytes+1))
}

func unreadable(path string, err error) Problem {
	return locate(Position{File: path}, "cannot be read", cmp.Or(errors.Unwrap(err), err))
}

func dropIns(dir string) (paths []string, problems Problems) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		return nil, Problems{unreadable(dir, err)}
	}
	for _, entry := range entries {
		if IsLeftover(entry.Name()) {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		switch info, err := os.Stat(path); {
		case err != nil:
			problems = append(problems, unreadable(path, err))
		case info.Mode().IsRegular():
			paths = append(paths, path)
		}
	}
	return paths, problems
}

// IsLeftover reports whether a file is hidden, set aside, a README, or left by
// an editor or a package manager.
func IsLeftover(name string) bool {
	name = strings.ToLower(name)
	extension := filepath.Ext(name)
	switch extension {
	case ".bak", ".backup", ".old", ".new", ".orig", ".rej", ".save", ".swp", ".swo", ".tmp", ".disabled",
		".rpmnew", ".rpmorig", ".rpmsave", ".md":
		return true
	}
	return name[0] == '.' || name[0] == '#' || strings.HasSuffix(name, "~") || name == "readme" || name == "readme.txt" ||
		strings.HasPrefix(extension, ".dpkg-") || strings.HasPrefix(extension, ".ucf-")
}
