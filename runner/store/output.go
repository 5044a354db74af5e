package store

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"example.org/unit-runner/runner/model"
)

// maxInline keeps most runs from needing a file, and a sync, of their own.
const maxInline = 8 << 10

func (s *Store) outputPath(run model.RunID) string {
	return filepath.Join(s.dir, "output", fmt.Sprint(run))
}

// SaveOutput takes a run's output records, and returns what its Run must hold.
// Any goroutine may call it, and may do so again after a crash.
func (s *Store) SaveOutput(run model.RunID, records *io.SectionReader) (output model.Output, err error) {
	if records.Size() <= maxInline {
		output.Inline = make([]byte, records.Size())
		_, err = io.ReadFull(records, output.Inline)
		return output, err
	}
	file, err := os.OpenFile(s.outputPath(run), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return output, err
	}
	output.FileSize, err = io.Copy(file, records)
	if err = errors.Join(err, file.Sync(), file.Close(), syncDir(filepath.Dir(file.Name()))); err != nil {
		return output, errors.Join(err, s.removeOutput(run))
	}
	return output, nil
}

// ReadOutput calls use with a run's output records.
func (s *Store) ReadOutput(run *model.Run, use func(records io.ReaderAt) error) error {
	if run.Output.FileSize == 0 {
		return use(bytes.NewReader(run.Output.Inline))
	}
	file, err := os.Open(s.outputPath(run.ID))
	if err != nil {
		return err
	}
	return errors.Join(use(file), file.Close())
}

func (s *Store) removeOutput(run model.RunID) error {
	if err := os.Remove(s.outputPath(run)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
