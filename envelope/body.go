package envelope

import (
	"bytes"
	"encoding/json"
	"slices"
)

// Body is the content of an envelope: a Greet, Whois, Say, Direct,
// CapabilityTransfer, Receipt or Trace.
type Body interface {
	Kind() Kind
}

// Greet announces a peer to its channel.
type Greet struct {
	Card    PeerCard `json:"peer_card"`
	Summary string   `json:"summary,omitempty"`
}

// WhoisType tells a question from its answer.
type WhoisType string

// The two types of Whois.
const (
	WhoisRequest  WhoisType = "request"
	WhoisResponse WhoisType = "response"
)

// Whois asks who matches a query, or answers with a card.
type Whois struct {
	Type  WhoisType `json:"type"`
	Query string    `json:"query,omitempty"`
	Card  *PeerCard `json:"peer_card,omitempty"`
}

// Say is a message to a whole channel.
type Say struct {
	Text      string            `json:"text"`
	Intent    string            `json:"intent,omitempty"`
	Artifacts []json.RawMessage `json:"artifacts,omitempty"`
}

// Direct is a message to one peer. It opens or continues an interaction.
type Direct Say

// CapabilityTransfer hands over one capability record.
type CapabilityTransfer struct {
	Capability Capability `json:"capability"`
}

// Status is what a Receipt says of an envelope.
type Status string

// The statuses of a Receipt.
const (
	StatusAccepted    Status = "accepted"
	StatusRejected    Status = "rejected"
	StatusDuplicate   Status = "duplicate"
	StatusExpired     Status = "expired"
	StatusUnsupported Status = "unsupported"
	StatusCanceled    Status = "canceled"
)

// Receipt accepts or refuses an envelope, or calls an interaction off.
type Receipt struct {
	ForID  string `json:"for_id"`
	Status Status `json:"status"`
	Reason Reason `json:"reason_code,omitempty"`
	Detail string `json:"detail,omitempty"`
}

// Trace reports the progress or the end of an interaction.
type Trace struct {
	State        State             `json:"state"`
	Message      string            `json:"message,omitempty"`
	Result       json.RawMessage   `json:"result,omitempty"`
	ArtifactRefs []json.RawMessage `json:"artifact_refs,omitempty"`
}

// Kind returns KindGreet.
func (Greet) Kind() Kind { return KindGreet }

// Kind returns KindWhois.
func (Whois) Kind() Kind { return KindWhois }

// Kind returns KindSay.
func (Say) Kind() Kind { return KindSay }

// Kind returns KindDirect.
func (Direct) Kind() Kind { return KindDirect }

// Kind returns KindCapability.
func (CapabilityTransfer) Kind() Kind { return KindCapability }

// Kind returns KindReceipt.
func (Receipt) Kind() Kind { return KindReceipt }

// Kind returns KindTrace.
func (Trace) Kind() Kind { return KindTrace }

var bodyReaders = map[Kind]func(fields) Body{
	KindGreet:      readGreet,
	KindWhois:      readWhois,
	KindSay:        func(f fields) Body { return readSay(f) },
	KindDirect:     func(f fields) Body { return Direct(readSay(f)) },
	KindCapability: readCapabilityTransfer,
	KindReceipt:    readReceipt,
	KindTrace:      readTrace,
}

// ParseBody reads the JSON body of an envelope of the given kind.
func ParseBody(kind Kind, data []byte) (Body, error) {
	if err := checkKind(kind); err != nil {
		return nil, err
	}
	object, err := checkObject(data)
	if err != nil {
		return nil, err
	}
	body, err := readBody(kind, object)
	if err != nil {
		return nil, err
	}
	return body, nil
}

// checkObject returns data, without the space around it, if it is a sound JSON object.
func checkObject(data []byte) ([]byte, *Error) {
	if err := checkJSON(data); err != nil {
		return nil, err
	}
	data = bytes.TrimSpace(data)
	if data[0] != '{' {
		return nil, malformed("not a JSON object")
	}
	return data, nil
}

func checkKind(kind Kind) *Error {
	if bodyReaders[kind] == nil {
		return Refuse(UnsupportedKind, "kind %.60q is not greet, whois, say, direct, capability, receipt or trace", kind)
	}
	return nil
}

func readBody(kind Kind, object []byte) (Body, *Error) {
	if object == nil {
		return nil, malformed("body is missing")
	}
	var failed *Error
	body := bodyReaders[kind](readFields("body.", object, &failed))
	if failed != nil {
		return nil, failed
	}
	if transfer, ok := body.(CapabilityTransfer); ok {
		if want := transfer.Capability.digest(); transfer.Capability.Digest != want {
			return nil, Refuse(VerificationFailed, "the capability's digest does not match its content, which gives %s", want)
		}
	}
	return body, nil
}

func readGreet(f fields) Body {
	return Greet{Card: readCard(f.nested("peer_card")), Summary: f.text("summary")}
}

func readWhois(f fields) Body {
	whois := Whois{Type: WhoisType(f.trimmed("type")), Query: f.text("query")}
	switch whois.Type {
	case WhoisRequest:
		if f.has("peer_card") {
			f.fail("peer_card", "belongs only in a response")
		}
	case WhoisResponse:
		whois.Card = new(readCard(f.nested("peer_card")))
	default:
		f.fail("type", "must be request or response")
	}
	return whois
}

func readSay(f fields) Say {
	say := Say{Text: f.text("text"), Intent: f.text("intent"), Artifacts: f.array("artifacts")}
	if isBlank(say.Text) {
		f.fail("text", "is missing or blank")
	}
	return say
}

func readCapabilityTransfer(f fields) Body {
	record := f.nested("capability")
	capability := readCapability(record)
	capability.Digest = record.required("digest")
	return CapabilityTransfer{Capability: capability}
}

func readReceipt(f fields) Body {
	receipt := Receipt{
		ForID:  f.required("for_id"),
		Status: Status(f.trimmed("status")),
		Reason: Reason(f.trimmed("reason_code")),
		Detail: f.text("detail"),
	}
	hasReason := f.has("reason_code")
	if hasReason && !slices.Contains(reasons, receipt.Reason) {
		f.fail("reason_code", "is not one of the protocol's codes; put finer reasons in detail")
	}
	switch receipt.Status {
	case StatusAccepted:
		if hasReason {
			f.fail("reason_code", "must be left out when the status is accepted")
		}
	case StatusRejected, StatusDuplicate, StatusExpired, StatusUnsupported:
		if !hasReason {
			f.fail("reason_code", "is required when the status is "+string(receipt.Status))
		}
	case StatusCanceled:
	default:
		f.fail("status", "must be accepted, rejected, duplicate, expired, unsupported or canceled")
	}
	return receipt
}

func readTrace(f fields) Body {
	trace := Trace{
		State:        State(f.trimmed("state")),
		Message:      f.text("message"),
		Result:       f.values["result"],
		ArtifactRefs: f.array("artifact_refs"),
	}
	if !slices.Contains(states, trace.State) {
		f.fail("state", "must be submitted, working, needs_input, completed, failed or canceled")
	}
	return trace
}
