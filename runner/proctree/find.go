package proctree

import (
	"cmp"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Find searches PATH as execvp does. Unlike exec.LookPath, it has a default for
// udev's empty environment, and tells a file that may not be run (EACCES) from
// a missing one (ENOENT).
func Find(name string) (path string, err error) {
	if name == "" {
		return "", syscall.ENOENT
	}
	if strings.Contains(name, "/") {
		return name, nil
	}
	search, set := os.LookupEnv("PATH")
	if !set {
		search = "/bin:/usr/bin"
	}
	err = syscall.ENOENT
	for dir := range strings.SplitSeq(search, ":") {
		path := cmp.Or(dir, ".") + "/" + name
		info, statErr := os.Stat(path)
		if statErr != nil {
			continue
		}
		if info.Mode().IsRegular() && unix.Faccessat(unix.AT_FDCWD, path, unix.X_OK, unix.AT_EACCESS) == nil {
			return path, nil
		}
		err = syscall.EACCES
	}
	return "", err
}
