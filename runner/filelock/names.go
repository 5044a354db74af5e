package filelock

import (
	"errors"
	"io/fs"
	"os"
)

// Named reports whether a name, as stat finds it, still leads to an open file.
// A lock on a file that has lost its name keeps nobody out.
func Named(file *os.File, name string, stat func(string) (fs.FileInfo, error)) (bool, error) {
	held, err := file.Stat()
	if err != nil {
		return false, err
	}
	current, err := stat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil && os.SameFile(held, current), err
}

// SyncDir makes the names in a directory durable.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
