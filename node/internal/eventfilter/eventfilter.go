// Package eventfilter is the Agent Protocol's filter for Watch, which the node
// and the MCP tools both apply.
package eventfilter

import "strings"

// Selects applies a watch's filter to an event. A filter is one term, or several with commas between.
func Selects(filter, eventType string, hasSymbols bool) bool {
	for term := range strings.SplitSeq(filter, ",") {
		if termSelects(strings.TrimSpace(term), eventType, hasSymbols) {
			return true
		}
	}
	return filter == ""
}

// A term is "prefix.*", "*.suffix", a type, or one of the words "*", "all", "files" and "symbols".
func termSelects(filter, eventType string, hasSymbols bool) bool {
	switch {
	case filter == "*" || filter == "all":
		return true
	case filter == "files":
		return strings.HasPrefix(eventType, "file.")
	case filter == "symbols":
		return hasSymbols
	case strings.HasSuffix(filter, ".*"):
		return strings.HasPrefix(eventType, filter[:len(filter)-1])
	case strings.HasPrefix(filter, "*."):
		return strings.HasSuffix(eventType, filter[1:])
	}
	return eventType == filter
}
