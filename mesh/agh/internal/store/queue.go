package store

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
)

// Queue names a first-in, first-out list of envelopes. Entries have consecutive
// numbers, so no operation scans past what was deleted.
type Queue struct {
	Kind string // the queues of one kind share a count of their bytes
	Name string
}

// Extent is what a queue holds: the entries from Head up to, but without, Tail.
type Extent struct {
	Head, Tail uint64
	Bytes      uint64
}

// Len returns the number of entries.
func (e Extent) Len() uint64 {
	return e.Tail - e.Head
}

func (q Queue) key() string {
	return "queue/" + q.Kind + "/" + q.Name
}

func (q Queue) entryKey(index uint64) string {
	return string(binary.BigEndian.AppendUint64([]byte("entry/"+q.Kind+"/"+q.Name+"\x00"), index))
}

// Queues returns the queues of one kind.
func (tx *Tx) Queues(kind string) []Queue {
	var queues []Queue
	for _, name := range tx.Keys(Queue{Kind: kind}.key()) {
		queues = append(queues, Queue{Kind: kind, Name: name})
	}
	return queues
}

// Extent returns what q holds; the zero Extent if it does not exist.
func (tx *Tx) Extent(q Queue) Extent {
	var e Extent
	tx.getNumbers(q.key(), &e.Head, &e.Tail, &e.Bytes)
	return e
}

// Usage returns the bytes held by all queues of one kind.
func (tx *Tx) Usage(kind string) uint64 {
	var total uint64
	tx.getNumbers("usage/"+kind, &total)
	return total
}

// Push appends an envelope, with a note about it that is stored as JSON.
func (tx *Tx) Push(q Queue, note any, envelope []byte) {
	line, err := json.Marshal(note)
	tx.fail(err)
	entry := append(append(line, '\n'), envelope...)
	e, size := tx.Extent(q), uint64(len(entry))
	tx.set(q.entryKey(e.Tail), entry, 0)
	tx.setNumbers(q.key(), e.Head, e.Tail+1, e.Bytes+size)
	tx.setNumbers("usage/"+q.Kind, tx.Usage(q.Kind)+size)
}

// Entry returns the envelope at index, which must be in the queue, and decodes its note.
func (tx *Tx) Entry(q Queue, index uint64, note any) []byte {
	line, envelope, found := bytes.Cut(tx.get(q.entryKey(index)), []byte{'\n'})
	if !found {
		tx.fail(fmt.Errorf("entry %d of the %s %q is missing", index, q.Kind, q.Name))
		return nil
	}
	tx.fail(json.Unmarshal(line, note))
	return envelope
}

// Trim removes the entries before index. It may commit between entries.
func (tx *Tx) Trim(q Queue, index uint64) {
	for e := tx.Extent(q); e.Head < min(index, e.Tail) && tx.err == nil; {
		usage := tx.Usage(q.Kind)
		for more := true; more; more = e.Head < min(index, e.Tail) && tx.err == nil && !tx.full() {
			size := uint64(len(tx.get(q.entryKey(e.Head))))
			tx.Delete(q.entryKey(e.Head))
			e.Head, e.Bytes, usage = e.Head+1, e.Bytes-size, usage-size
		}
		tx.setNumbers(q.key(), e.Head, e.Tail, e.Bytes)
		tx.setNumbers("usage/"+q.Kind, usage)
		if e.Head < min(index, e.Tail) {
			tx.Checkpoint()
		}
	}
}

// Drop removes the queue, whose numbers will start again from zero.
func (tx *Tx) Drop(q Queue) {
	if e := tx.Extent(q); e.Tail > 0 {
		tx.Trim(q, e.Tail)
		tx.Delete(q.key())
	}
}

func (tx *Tx) getNumbers(key string, numbers ...*uint64) {
	data := tx.get(key)
	if data == nil {
		return
	}
	if len(data) != 8*len(numbers) {
		tx.fail(fmt.Errorf("the value of %q is damaged", key))
		return
	}
	for i, number := range numbers {
		*number = binary.BigEndian.Uint64(data[8*i:])
	}
}

func (tx *Tx) setNumbers(key string, numbers ...uint64) {
	var data []byte
	for _, number := range numbers {
		data = binary.BigEndian.AppendUint64(data, number)
	}
	tx.set(key, data, 0)
}
