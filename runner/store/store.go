// Package store keeps the scheduler's state in a directory:
//
//	state.db      jobs, units and runs, in bbolt; each record has a checksum
//	output/RUN    the output of a run, if it is too large for its record
//
// One goroutine may write; any number may read meanwhile.
package store

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"

	"go.etcd.io/bbolt"
	bberrors "go.etcd.io/bbolt/errors"

	"example.org/unit-runner/runner/codec"
	"example.org/unit-runner/runner/filelock"
)

// Version is the format of the state directory.
const Version = 1

type bucket string

const (
	metaBucket         bucket = "meta"
	unfinishedBucket   bucket = "unfinished"   // job id: Job
	succeededBucket    bucket = "succeeded"    // job id: Job
	unsuccessfulBucket bucket = "unsuccessful" // job id: Job
	unitsBucket        bucket = "units"        // unit id: Unit
	runsBucket         bucket = "runs"         // run id: Run
	endedBucket        bucket = "ended"        // Seq: run id
	receiptsBucket     bucket = "receipts"     // token: []Admission
	talliesBucket      bucket = "tallies"      // agent: Tally
)

var (
	jobBuckets = [...]bucket{unfinishedBucket, succeededBucket, unsuccessfulBucket}
	allBuckets = [...]bucket{
		metaBucket, unfinishedBucket, succeededBucket, unsuccessfulBucket, unitsBucket, runsBucket, endedBucket, receiptsBucket, talliesBucket,
	}
)

// Keys of metaBucket. The version is plain text, so that any release can read it.
const (
	versionKey   = "version"
	instanceKey  = "instance"
	schedulerKey = "scheduler"
	historyKey   = "history"
)

// ErrDamaged is wrapped by errors that mean the file is not what was written.
var ErrDamaged = errors.New("the store is damaged")

// ErrLocked means that another process has the store open.
var ErrLocked = errors.New("another daemon is using it")

// Store is an open state directory.
type Store struct {
	// Instance is random and fixed for the life of the store.
	Instance string

	dir string
	db  *bbolt.DB
}

// Open opens the store in dir, or creates it. It changes nothing in one that is
// damaged or newer.
func Open(dir string) (*Store, error) {
	s, path := &Store{dir: dir}, filepath.Join(dir, "state.db")
	if err := os.MkdirAll(filepath.Join(dir, "output"), 0o700); err != nil {
		return nil, err
	}
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = create(path)
	case err == nil && info.Size() == 0: // bbolt would take it for a new one
		err = fmt.Errorf("%w: the file is empty", ErrDamaged)
	}
	if err == nil {
		err = guarded(func() error { return s.open(path) })
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, errors.Join(err, s.Close()))
	}
	return s, nil
}

func (s *Store) open(path string) (err error) {
	s.db, err = bbolt.Open(path, 0o600, &bbolt.Options{
		Timeout:      filelock.Grace,
		FreelistType: bbolt.FreelistMapType,
		NoStatistics: true,
		// Growing the map would make the writer wait for every reader.
		InitialMmapSize: 1 << 30,
	})
	_, systemError := errors.AsType[syscall.Errno](err)
	switch {
	case errors.Is(err, bberrors.ErrTimeout):
		return ErrLocked
	case systemError:
		return err
	case err != nil:
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	s.db.AllocSize = 1 << 20
	return s.view(func(tx txn) error {
		if tx.bucket(metaBucket) == nil {
			return fmt.Errorf("%w: it has no version", ErrDamaged)
		}
		if version := string(tx.bucket(metaBucket).Get([]byte(versionKey))); version != fmt.Sprint(Version) {
			return fmt.Errorf("the store has format %.20q, and this runner reads format %d; use a newer runner", version, Version)
		}
		for _, name := range allBuckets {
			if tx.bucket(name) == nil {
				return fmt.Errorf("%w: it has no bucket %s", ErrDamaged, name)
			}
		}
		if info, err := os.Stat(path); err != nil || info.Size() < tx.Size() {
			return errors.Join(fmt.Errorf("%w: the file is cut short", ErrDamaged), err)
		}
		s.Instance = string(tx.bucket(metaBucket).Get([]byte(instanceKey)))
		return nil
	})
}

const draftSuffix = ".draft-"

// create makes the file under another name, so that no crash leaves half of one.
func create(path string) error {
	temporary := path + draftSuffix + rand.Text()
	defer os.Remove(temporary)
	db, err := bbolt.Open(temporary, 0o600, nil)
	if err != nil {
		return err
	}
	err = db.Update(func(tx *bbolt.Tx) error {
		for _, name := range allBuckets {
			if _, err := tx.CreateBucket([]byte(name)); err != nil {
				return err
			}
		}
		meta := tx.Bucket([]byte(metaBucket))
		return errors.Join(
			meta.Put([]byte(versionKey), fmt.Append(nil, Version)),
			meta.Put([]byte(instanceKey), []byte(strings.ToLower(rand.Text()[:8]))))
	})
	if err := errors.Join(err, db.Close()); err != nil {
		return err
	}
	// Unlike a rename, a link cannot replace the store of a rival that came first.
	if err := os.Link(temporary, path); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return errors.Join(filelock.SyncDir(filepath.Dir(path)), filelock.SyncDir(filepath.Dir(filepath.Dir(path))))
}

// Close releases the store.
func (s *Store) Close() error {
	if s.db == nil {
		return nil
	}
	return s.db.Close()
}

// guarded turns the panics and memory faults that a damaged file causes in
// bbolt into errors.
func guarded(do func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", ErrDamaged, cause)
		}
	}()
	return do()
}

type txn struct{ *bbolt.Tx }

func (s *Store) view(do func(txn) error) error {
	return guarded(func() error { return s.db.View(func(tx *bbolt.Tx) error { return do(txn{tx}) }) })
}

func (s *Store) update(do func(txn) error) error {
	return guarded(func() error { return s.db.Update(func(tx *bbolt.Tx) error { return do(txn{tx}) }) })
}

func (tx txn) bucket(name bucket) *bbolt.Bucket {
	b := tx.Bucket([]byte(name))
	if b != nil {
		b.FillPercent = 0.95 // keys nearly always come in order
	}
	return b
}

func key[ID ~uint64](id ID) []byte { return binary.BigEndian.AppendUint64(nil, uint64(id)) }

func idOf[ID ~uint64](key []byte) ID { return ID(binary.BigEndian.Uint64(key)) }

const checksumSize = 4

func encode[T any](value *T) []byte {
	record := codec.Append(make([]byte, checksumSize, 128), value)
	binary.BigEndian.PutUint32(record, crc32.ChecksumIEEE(record[checksumSize:]))
	return record
}

func decode[T any](record []byte, value *T) error {
	if len(record) < checksumSize || binary.BigEndian.Uint32(record) != crc32.ChecksumIEEE(record[checksumSize:]) {
		return fmt.Errorf("%w: a record fails its checksum", ErrDamaged)
	}
	return codec.Decode(record[checksumSize:], value)
}

// get returns nil if there is no such record.
func get[T any](b *bbolt.Bucket, key []byte) (*T, error) {
	record := b.Get(key)
	if record == nil {
		return nil, nil
	}
	value := new(T)
	return value, decode(record, value)
}

// each decodes every record of a bucket.
func each[T any](b *bbolt.Bucket, use func(*T)) error {
	return b.ForEach(func(_, record []byte) error {
		value := new(T)
		err := decode(record, value)
		use(value)
		return err
	})
}
