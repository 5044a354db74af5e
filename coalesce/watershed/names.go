package watershed

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"example.org/unit-runner/runner/filelock"
)

const (
	lockSuffix   = ".lock"
	cohortSuffix = ".cohort"
)

// DefaultDir returns the state directory of a caller that names none.
func DefaultDir() (string, error) {
	switch dir, home := os.Getenv("WATERSHED_STATEDIR"), os.Getenv("HOME"); {
	case dir != "":
		return dir, nil
	case os.Geteuid() == 0:
		return "/var/run/watershed", nil
	case home != "":
		return home + "/.watershed", nil
	}
	return "", errors.New("HOME not set, no --state-dir option supplied, not root")
}

// DefaultID returns a hash of the command, and a readable hint of its first word.
func DefaultID(command []string) string {
	sum := sha256.Sum256([]byte(strings.Join(command, "\x00") + "\x00"))
	hint := []byte(command[0][:min(len(command[0]), 32)])
	for i, c := range hint {
		if plain := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '+' || c == '_'; !plain {
			hint[i] = '?'
		}
	}
	return hex.EncodeToString(sum[:]) + "=" + string(hint)
}

// files names one command's files. The root keeps them inside the state
// directory, whatever the id holds and wherever a link points.
type files struct {
	root *os.Root
	id   string
}

func (f files) open(suffix string, mode fs.FileMode) (*os.File, error) {
	return f.root.OpenFile(f.id+suffix, os.O_RDWR|os.O_CREATE, mode)
}

// names reports whether file is still the one that the name leads to.
func (f files) names(suffix string, file *os.File) (bool, error) {
	return filelock.Named(file, f.id+suffix, f.root.Stat)
}

func (f files) remove(suffix string) error {
	if err := f.root.Remove(f.id + suffix); !errors.Is(err, fs.ErrNotExist) {
		return f.failure("unlink", suffix, err)
	}
	return nil
}

func (f files) failure(action, suffix string, err error) error {
	return failure(action, f.root.Name()+"/"+f.id+suffix, err)
}

// failure words an error as the C program does. It is nil if err is.
func failure(action, path string, err error) error {
	if err == nil {
		return nil
	}
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	return fmt.Errorf("could not %s `%s': %s", action, path, capitalise(err.Error()))
}
