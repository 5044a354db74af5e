package nomad

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"example.org/unit-runner/runner/filelock"
	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/nomad/wire"
)

const bookmarkVersion = 1

// place is what must outlive the plugin and has no room in Nomad's handle,
// which is saved once, and only after StartTask.
type place struct {
	Version uint8
	// Attempt makes the token of the task's latest job, and Job is that job,
	// once a StartTask has returned it.
	Attempt uint64
	Job     model.JobID
	// Claimed is set once Nomad has waited for the job, and so has saved its
	// handle. Until then, another StartTask is the same start again.
	Claimed bool
	// Run is the latest run that had output, which begins at Start in the logs.
	Run   model.RunID
	Start [streamCount]int64
}

// bookmark is a task's place, in a locked file. That lies in the allocation's
// directory, where no task can write, and Nomad deletes it with the allocation.
type bookmark struct {
	place
	file *os.File
}

func openBookmark(task *wire.TaskConfig) (*bookmark, error) {
	file, err := os.OpenFile(filepath.Join(task.AllocDir, "."+task.Name+".runner"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, unwritable(err)
	}
	b := &bookmark{file: file}
	if err = unwritable(filelock.Take(file, filelock.Exclusive)); err == nil {
		err = binary.Read(file, binary.LittleEndian, &b.place)
	}
	if b.Version > bookmarkVersion {
		err = fmt.Errorf("%s has version %d, and this driver reads %d", file.Name(), b.Version, bookmarkVersion)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		file.Close()
		return nil, err
	}
	return b, nil
}

// save makes one small write, which a killed process cannot leave half done.
func (b *bookmark) save() error {
	b.Version = bookmarkVersion
	return unwritable(binary.Write(io.NewOffsetWriter(b.file, 0), binary.LittleEndian, &b.place))
}

func (b *bookmark) close() {
	if b != nil {
		b.file.Close()
	}
}
