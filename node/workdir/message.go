package workdir

import (
	"context"
	"slices"
	"strings"
)

// maxMessage is a little under the node's limit.
const maxMessage = 60 << 10

// commitMessages returns those of the local commits that have not landed, oldest first.
func (f *Folder) commitMessages(ctx context.Context, snap *snapshot, at *standing) (messages []string, err error) {
	if snap.head == snap.base {
		return nil, nil
	}
	args := []string{"log", "-z", "--reverse", "--no-merges", "--no-show-signature", "--encoding=UTF-8", "--format=%B", "--ignore-missing", snap.head, "^" + snap.base}
	for _, one := range f.state.Sent {
		if one.Tree == at.landed.GetTree() {
			args = append(args, "^"+one.Head)
		}
	}
	out, err := f.git.feed(ctx, "", append(args, "--")...)
	if err != nil {
		return nil, err
	}
	// An amended version keeps its message, which is about what has landed.
	amended, err := f.git.run(ctx, "log", "--max-count=1", "--no-show-signature", "--encoding=UTF-8", "--format=%B", snap.base, "--")
	for _, message := range records(out) {
		if message = strings.TrimSpace(message); message != strings.TrimSpace(amended) {
			messages = append(messages, message)
		}
	}
	return messages, err
}

// composeMessage joins a landing's message and those of the local commits that it holds. With neither, the node takes the intent.
func composeMessage(given, intent string, commits []string) string {
	commits = slices.DeleteFunc(slices.Clone(commits), func(message string) bool { return message == "" || message == strings.TrimSpace(given) })
	switch {
	case len(commits) == 0:
		return given
	case given == "" && len(commits) == 1:
		given, commits = commits[0], nil
	case given == "":
		given = intent
	}
	message := strings.Join(append([]string{given}, commits...), "\n\n* ")
	if len(message) > maxMessage {
		message = message[:maxMessage] + "\n[cut here]"
	}
	return strings.ToValidUTF8(message, "\uFFFD")
}
