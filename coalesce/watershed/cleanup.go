package watershed

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
)

// Cleanup removes the files that killed callers have left in a state directory.
// It is safe beside live callers, and waits for any run in progress.
func Cleanup(dir string) error {
	root, err := os.OpenRoot(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return failure("open state directory", dir, err)
	}
	defer root.Close()
	return cleanDir(root, ".")
}

// cleanDir does not use fs.WalkDir, which refuses names that are not UTF-8.
func cleanDir(root *os.Root, dir string) error {
	entries, err := os.ReadDir(path.Join(root.Name(), dir))
	failures := []error{failure("read state directory", path.Join(root.Name(), dir), err)}
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		switch suffix := path.Ext(name); {
		case entry.IsDir():
			failures = append(failures, cleanDir(root, name))
		case entry.Type().IsRegular() && (suffix == lockSuffix || suffix == cohortSuffix):
			failures = append(failures, clean(files{root, strings.TrimSuffix(name, suffix)}))
		}
	}
	return errors.Join(failures...)
}

// clean seals the accumulating cohort. If that has members, one of them runs it.
func clean(f files) error {
	held, err := acquire(f, func() bool { return false })
	if err != nil {
		return err
	}
	file, err := f.root.OpenFile(f.id+cohortSuffix, os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return held.release()
	}
	if err != nil {
		return errors.Join(f.failure("open", cohortSuffix, err), held.release())
	}
	defer file.Close()
	return errors.Join(cohort{f, file}.seal(), held.release())
}
