package badgerdb

import (
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/dgraph-io/badger/v4"
)

// A record's checksum is kept in its expiry time, above this one, which is 30,000 years away. Compactions
// carry it along unchanged, and builds that know nothing of it read the same keys and values.
const checksummed = 1 << 40

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// DamagedRecord is the error for a record that is not what was written.
type DamagedRecord struct{ Key string }

func (d *DamagedRecord) Error() string { return fmt.Sprintf("the record %q %v", d.Key, ErrDamaged) }

func (d *DamagedRecord) Unwrap() error { return ErrDamaged }

// Writer is a transaction or a write batch.
type Writer interface{ SetEntry(*badger.Entry) error }

// Set writes a record with its checksum.
func Set(to Writer, key, value []byte) error {
	return to.SetEntry(&badger.Entry{Key: key, Value: value, ExpiresAt: checksum(key, value)})
}

// SetExpiring writes a record that vanishes after its lifetime. The expiry time is then in use, so its check is one byte.
func SetExpiring(to Writer, key, value []byte, lifetime time.Duration) error {
	return to.SetEntry(badger.NewEntry(key, value).WithTTL(lifetime).WithMeta(shortChecksum(key, value)))
}

// shortChecksum is never 0, which is what a record without one has.
func shortChecksum(key, value []byte) byte { return byte(1 + checksum(key, value)%255) }

func checksum(key, value []byte) uint64 {
	return checksummed | uint64(crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, value))
}

// Value is item.Value for a record that is sound. The value is valid only during the visit.
func Value(item *badger.Item, visit func(value []byte) error) error {
	return item.Value(func(value []byte) error {
		// Badger answers a failed read of its value log with an empty value, and no error.
		unread := len(value) == 0 && item.ValueSize() > 0
		if unread || item.ExpiresAt() >= checksummed && item.ExpiresAt() != checksum(item.Key(), value) ||
			item.UserMeta() != 0 && item.UserMeta() != shortChecksum(item.Key(), value) {
			return &DamagedRecord{Key: string(item.Key())}
		}
		return visit(value)
	})
}

// Get returns a copy of the key's value, or nil if there is no such key.
func Get(txn *badger.Txn, key []byte) ([]byte, error) {
	item, err := txn.Get(key)
	if errors.Is(err, badger.ErrKeyNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return copyValue(txn, item)
}

func copyValue(txn *badger.Txn, item *badger.Item) (copied []byte, err error) {
	keep := func(value []byte) error {
		copied = append([]byte{}, value...)
		return nil
	}
	if err = Value(item, keep); !errors.Is(err, ErrDamaged) {
		return copied, err
	}
	// A collection of the value log may have moved the value since Get. None deletes a file while an iterator is open.
	it := txn.NewKeyIterator(item.Key(), badger.IteratorOptions{})
	defer it.Close()
	if it.Rewind(); it.Valid() {
		err = Value(it.Item(), keep)
	}
	return copied, err
}

// Verify checks the tables and every record. It holds no transaction while it is paced, so that compactions can go on.
func (db *DB) Verify(pace Pace) error {
	if err := VerifyTables(db.dir, pace); err != nil {
		return err
	}
	for from := []byte{}; from != nil; {
		next, bytes, err := db.VerifyPage(from)
		if err = errors.Join(err, pace(bytes)); err != nil {
			return err
		}
		from = next
	}
	return nil
}

// VerifyPage reads about a megabyte of records from a key on. next is nil after the last.
func (db *DB) VerifyPage(from []byte) (next []byte, bytes int, err error) {
	const pageBytes = 1 << 20
	txn := db.NewTransaction(false)
	defer txn.Discard()
	it := txn.NewIterator(badger.IteratorOptions{})
	defer it.Close()
	for it.Seek(from); it.Valid() && err == nil; it.Next() {
		if bytes >= pageBytes {
			return it.Item().KeyCopy(nil), bytes, nil
		}
		bytes += int(it.Item().EstimatedSize())
		err = Value(it.Item(), func([]byte) error { return nil })
	}
	return nil, bytes, err
}
