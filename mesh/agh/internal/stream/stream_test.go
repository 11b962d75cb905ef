package stream

import (
	"bytes"
	"slices"
	"strings"
	"testing"
)

const oneEnvelope = "\x00\x00\x00\x0b" + `{"count":1}` + "\x00\x00\x00\x02{}"

func TestReadBatchRefusesWhatIsPastItsLimits(t *testing.T) {
	for input, want := range map[string]string{
		"\x00\x00\x00\x0b" + `{"count":0}`:                      "1 to 256",
		"\x00\x00\x00\x0d" + `{"count":257}`:                    "1 to 256",
		"\x00\x00\x00\x0b" + `{"count":1}` + "\x00\x40\x00\x01": "over the limit",
		"\xff\xff\xff\xff":                                      "over the limit",
		oneEnvelope[:len(oneEnvelope)-1]:                        "unexpected EOF",
	} {
		if _, err := ReadBatch(strings.NewReader(input)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", input, err, want)
		}
	}
}

func TestWriteBatchIsTheDocumentedFormat(t *testing.T) {
	var written bytes.Buffer
	if err := WriteBatch(&written, Batch{Envelopes: [][]byte{[]byte("{}")}}); err != nil || written.String() != oneEnvelope {
		t.Errorf("got %q, %v", written.String(), err)
	}
}

func FuzzReadBatch(f *testing.F) {
	f.Add([]byte(oneEnvelope))
	f.Add([]byte("\x00\x00\x00\x1b" + `{"count":1,"origins":["a"]}` + "\x00\x00\x00\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		batch, err := ReadBatch(bytes.NewReader(data))
		if err != nil {
			return
		}
		var written bytes.Buffer
		if err := WriteBatch(&written, batch); err != nil {
			t.Fatal(err)
		}
		again, err := ReadBatch(&written)
		if err != nil || !slices.EqualFunc(again.Envelopes, batch.Envelopes, bytes.Equal) || !slices.Equal(again.Origins, batch.Origins) {
			t.Fatalf("read %+v, and after writing it %+v, %v", batch, again, err)
		}
	})
}
