package envelope

import (
	"bytes"
	"encoding/json"
	"strings"
)

// wire is an envelope as it is sent: to and proof are null when unused.
type wire struct {
	Protocol      string          `json:"protocol"`
	ID            string          `json:"id"`
	Kind          Kind            `json:"kind"`
	Channel       string          `json:"channel"`
	From          string          `json:"from"`
	To            *string         `json:"to"`
	InteractionID string          `json:"interaction_id,omitempty"`
	ReplyTo       string          `json:"reply_to,omitempty"`
	TraceID       string          `json:"trace_id,omitempty"`
	CausationID   string          `json:"causation_id,omitempty"`
	Time          int64           `json:"ts"`
	ExpiresAt     *int64          `json:"expires_at,omitempty"`
	Body          Body            `json:"body"`
	Proof         json.RawMessage `json:"proof"`
	Ext           Ext             `json:"ext,omitempty"`
}

// Marshal serializes e. It refuses, with an *Error, whatever a receiver would
// refuse in the envelope's form, and the forms that only lenient receivers take.
// To forward an envelope, pass on the bytes that arrived instead.
func (e *Envelope) Marshal() ([]byte, error) {
	data, err := encode(e.wire())
	if err != nil {
		return nil, malformed("cannot be written as JSON: %v", err)
	}
	parsed, err := Parse(data)
	if err != nil {
		return nil, err
	}
	if err := checkSenderRules(parsed); err != nil {
		return nil, err
	}
	return data, nil
}

func (e *Envelope) wire() wire {
	w := wire{
		Protocol:      strings.TrimSpace(e.Protocol),
		ID:            strings.TrimSpace(e.ID),
		Kind:          e.Kind,
		Channel:       strings.TrimSpace(e.Channel),
		From:          strings.TrimSpace(e.From),
		InteractionID: strings.TrimSpace(e.InteractionID),
		ReplyTo:       strings.TrimSpace(e.ReplyTo),
		TraceID:       strings.TrimSpace(e.TraceID),
		CausationID:   strings.TrimSpace(e.CausationID),
		Time:          e.Time,
		ExpiresAt:     e.ExpiresAt,
		Body:          e.Body,
		Proof:         e.Proof,
		Ext:           e.Ext,
	}
	if to := strings.TrimSpace(e.To); to != "" {
		w.To = &to
	}
	return w
}

func checkSenderRules(e *Envelope) *Error {
	_, hasCard := e.Card()
	isAnswer := e.Kind == KindReceipt || e.Kind == KindTrace || e.Kind == KindWhois && hasCard
	switch {
	case e.To != "" && (e.Kind == KindGreet || e.Kind == KindSay):
		return malformed("a %s goes to the whole channel and takes no to; use a direct", e.Kind)
	case e.To == "" && isAnswer:
		return malformed("a %s needs a to", e.Kind)
	case e.To == "" && e.Kind == KindCapability && e.InteractionID != "":
		return malformed("a capability with an interaction_id needs a to")
	}
	if trace, ok := e.Body.(Trace); ok && trace.Result != nil && trace.Result[0] != '{' {
		return malformed("body.result must be an object")
	}
	for key := range e.Ext {
		if e.Protocol == V1 && !strings.Contains(strings.Trim(key, "."), ".") {
			return malformed("the ext key %.60q needs a namespace in v1, as in org.example.%.60s", key, key)
		}
	}
	return nil
}

// encode is json.Marshal without the HTML escapes, which swell source code.
func encode(value any) ([]byte, error) {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	return bytes.TrimSuffix(buffer.Bytes(), []byte("\n")), nil
}

// encodePlain encodes a value made only of strings, which cannot fail.
func encodePlain(value any) []byte {
	encoded, _ := encode(value)
	return encoded
}
