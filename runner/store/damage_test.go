package store_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"example.org/unit-runner/runner/model"
	"example.org/unit-runner/runner/store"
)

// sound returns a state.db with a backlog, without the unused space at its end.
func sound(t *testing.T) (file []byte, jobs []*model.Job) {
	f := create(t)
	batch := &model.Batch{}
	for range 500 {
		batch.Jobs = append(batch.Jobs, f.upload())
	}
	f.commit(batch)
	f.commit() // so that either of bbolt's two roots has the jobs
	jobs = f.reopen().Jobs
	check(t, f.Close())
	file, err := os.ReadFile(filepath.Join(f.dir, "state.db"))
	check(t, err)
	page := os.Getpagesize()
	return file[:(len(bytes.TrimRight(file, "\x00"))+page-1)/page*page], jobs
}

// load opens a state.db as a daemon does, and requires that to leave it unchanged.
func load(t *testing.T, file []byte) (snapshot model.Snapshot, err error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "state.db")
	check(t, os.WriteFile(path, file, 0o600))
	s, err := store.Open(filepath.Dir(path))
	if err == nil {
		snapshot, _, err = s.Load()
		check(t, s.Close())
	}
	if after, _ := os.ReadFile(path); !bytes.Equal(after, file) {
		t.Error("the file was changed")
	}
	if err != nil && !strings.Contains(err.Error(), path) {
		t.Errorf("the error does not name the file: %v", err)
	}
	return snapshot, err
}

func TestDamagedFilesAreRefused(t *testing.T) {
	file, _ := sound(t)
	page := os.Getpagesize()
	for name, damaged := range map[string][]byte{
		"empty":         {},
		"text":          []byte("not a database\n"),
		"zeroes":        make([]byte, len(file)),
		"one page":      file[:page],
		"two pages":     file[:2*page],
		"half":          file[:len(file)/2],
		"one byte less": file[:len(file)-1],
		"only roots":    append(bytes.Clone(file[:2*page]), make([]byte, len(file))...),
		"an argument":   bytes.Replace(file, []byte("000000000250.tar"), []byte("000000000251.tar"), 1),
	} {
		if _, err := load(t, damaged); !errors.Is(err, store.ErrDamaged) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestDamageNeverChangesTheQueueInSilence(t *testing.T) {
	file, jobs := sound(t)
	random, page := rand.New(rand.NewPCG(1, 2)), os.Getpagesize()
	for range 400 {
		// The start of a page says where its records are, and has no checksum.
		at := random.IntN(len(file)/page)*page + random.IntN(16<<random.IntN(9))
		damaged := bytes.Clone(file)
		damaged[at] ^= 1 << random.IntN(8)
		if snapshot, err := load(t, damaged); err == nil && !reflect.DeepEqual(snapshot.Jobs, jobs) {
			t.Errorf("with byte %d changed, %d other jobs are loaded", at, len(snapshot.Jobs))
		}
	}
}

func TestANewerStoreIsRefused(t *testing.T) {
	f := create(t)
	check(t, f.Close())
	path := filepath.Join(f.dir, "state.db")
	db, err := bbolt.Open(path, 0, nil)
	check(t, err)
	check(t, db.Update(func(tx *bbolt.Tx) error { return tx.Bucket([]byte("meta")).Put([]byte("version"), []byte("99")) }))
	check(t, db.Close())
	file, err := os.ReadFile(path)
	check(t, err)
	if _, err := load(t, file); err == nil || !strings.Contains(err.Error(), "use a newer runner") {
		t.Error(err)
	}
}

func TestASecondOpenerIsRefused(t *testing.T) {
	f := create(t)
	if _, err := store.Open(f.dir); !errors.Is(err, store.ErrLocked) {
		t.Error(err)
	}
	f.commit(&model.Batch{Jobs: []model.Job{f.job("a")}})
}
