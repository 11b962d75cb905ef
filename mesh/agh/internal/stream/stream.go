// Package stream is the wire format of directed envelopes between nodes, as
// docs/agh.md describes it: a batch one way, its results the other.
package stream

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"

	"github.com/agentmesh/agentmesh/envelope"
)

// The limits of one batch.
const (
	MaxCount = 256
	MaxBytes = 4 << 20
)

// Batch is envelopes in the order in which they must be delivered.
type Batch struct {
	Envelopes [][]byte
	// Origins says, for each envelope that a member passes on, where it came
	// from. It is empty, or has one entry for each envelope.
	Origins []string
	// Destination says where the recipient is, if the member is to pass the batch on.
	Destination string
}

// Result is what became of one envelope.
type Result struct {
	Outcome envelope.Outcome `json:"outcome"`
	Reason  envelope.Reason  `json:"reason,omitempty"`
	Detail  string           `json:"detail,omitempty"`
	// Retry means that the refusal is for now, and that the rest of the batch was not read.
	Retry bool `json:"retry,omitempty"`
	// Receipt means that the sending peer is told of the refusal by a receipt.
	Receipt bool `json:"receipt,omitempty"`
}

type header struct {
	Count       int      `json:"count"`
	Origins     []string `json:"origins,omitempty"`
	Destination string   `json:"destination,omitempty"`
}

type reply struct {
	Results []Result `json:"results"`
}

// WriteBatch sends a batch.
func WriteBatch(w io.Writer, batch Batch) error {
	head := header{Count: len(batch.Envelopes), Origins: batch.Origins, Destination: batch.Destination}
	return write(w, head, batch.Envelopes)
}

// ReadBatch reads a batch. It returns io.EOF if the stream ends before one begins.
func ReadBatch(r io.Reader) (Batch, error) {
	var head header
	if err := readJSON(r, &head); err != nil {
		return Batch{}, err
	}
	if head.Count < 1 || head.Count > MaxCount {
		return Batch{}, fmt.Errorf("a batch must have 1 to %d envelopes, not %d", MaxCount, head.Count)
	}
	if len(head.Origins) != 0 && len(head.Origins) != head.Count {
		return Batch{}, fmt.Errorf("a batch of %d envelopes has %d origins", head.Count, len(head.Origins))
	}
	batch := Batch{Origins: head.Origins, Destination: head.Destination}
	for room := MaxBytes; len(batch.Envelopes) < head.Count; {
		data, err := readFrame(r, room)
		if err != nil {
			return Batch{}, fmt.Errorf("read a batch: %w", err)
		}
		room -= len(data)
		batch.Envelopes = append(batch.Envelopes, data)
	}
	return batch, nil
}

// WriteResults answers a batch.
func WriteResults(w io.Writer, results []Result) error {
	return write(w, reply{Results: results}, nil)
}

// ReadResults reads the answer to a batch of count envelopes: at least one result.
func ReadResults(r io.Reader, count int) ([]Result, error) {
	var answer reply
	if err := readJSON(r, &answer); err != nil {
		return nil, err
	}
	if len(answer.Results) < 1 || len(answer.Results) > count {
		return nil, fmt.Errorf("%d results answer a batch of %d envelopes", len(answer.Results), count)
	}
	return answer.Results, nil
}

func write(w io.Writer, first any, rest [][]byte) error {
	encoded, err := json.Marshal(first)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(w) // keeps its first error for Flush
	for _, frame := range append([][]byte{encoded}, rest...) {
		_, _ = buffered.Write(binary.BigEndian.AppendUint32(nil, uint32(len(frame))))
		_, _ = buffered.Write(frame)
	}
	return buffered.Flush()
}

func readJSON(r io.Reader, value any) error {
	data, err := readFrame(r, envelope.MaxSize)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, value)
}

func readFrame(r io.Reader, limit int) ([]byte, error) {
	var length [4]byte
	if _, err := io.ReadFull(r, length[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(length[:])
	if size > uint32(limit) {
		return nil, fmt.Errorf("a frame of %d bytes is over the limit of %d", size, limit)
	}
	data := make([]byte, size)
	_, err := io.ReadFull(r, data)
	return data, err
}
