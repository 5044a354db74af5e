package store

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"example.org/unit-runner/runner/filelock"
	"example.org/unit-runner/runner/model"
)

func (s *Store) outputPath(run model.RunID) string {
	return filepath.Join(s.dir, "output", fmt.Sprint(run))
}

// SaveOutput takes a run's output records, and returns what its Run must hold.
// Any goroutine may call it, and may do so again after a crash.
func (s *Store) SaveOutput(run model.RunID, records *io.SectionReader) (output model.Output, err error) {
	if records.Size() <= model.MaxInline {
		output.Inline = make([]byte, records.Size())
		_, err = io.ReadFull(records, output.Inline)
		return output, err
	}
	file, err := os.OpenFile(s.outputPath(run), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return output, err
	}
	output.FileSize, err = io.Copy(file, records)
	if err = errors.Join(err, file.Sync(), file.Close(), filelock.SyncDir(filepath.Dir(file.Name()))); err != nil {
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

// sweep deletes what a crash has left: an output that was never recorded, and
// is saved again if its ledger survives, and a half-made database.
func (s *Store) sweep() error {
	outputs, err := os.ReadDir(filepath.Join(s.dir, "output"))
	if err != nil {
		return err
	}
	drafts, _ := fs.Glob(os.DirFS(s.dir), "state.db"+draftSuffix+"*")
	for _, name := range drafts {
		_ = os.Remove(filepath.Join(s.dir, name)) // a rival may be about to
	}
	return s.view(func(tx txn) (err error) {
		runs := tx.bucket(runsBucket)
		for _, file := range outputs {
			if id, notOurs := strconv.ParseUint(file.Name(), 10, 64); notOurs == nil && runs.Get(key(id)) == nil {
				err = errors.Join(err, s.removeOutput(model.RunID(id)))
			}
		}
		return err
	})
}

func (s *Store) removeOutput(run model.RunID) error {
	if err := os.Remove(s.outputPath(run)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
