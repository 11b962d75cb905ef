package envelope

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
)

const redacted = "[REDACTED]"

var credentialKeywords = []string{
	"secret", "password", "authorization", "api_key", "access_token", "refresh_token", "mcp_auth_token",
	"oauth_code", "authorization_code", "code_verifier", "pkce_verifier", "secret_binding",
}

var (
	keyword = strings.ReplaceAll(strings.Join(credentialKeywords, "|"), "_", "[_-]?")

	// In each pattern, the group is the supposed credential.
	credentialPatterns = []*regexp.Regexp{
		regexp.MustCompile(`(?i)\b(?:(?:` + keyword + `)\s*[:=]|token\s*=)\s*([^\s,;]+)`),
		regexp.MustCompile(`(?i)["'](?:` + keyword + `|token)["']\s*:\s*("[^"]*"|'[^']*')`),
		regexp.MustCompile(`(?i)\bbearer\s+([A-Za-z0-9._~+/=-])`),
		regexp.MustCompile(`agh_claim_([A-Za-z0-9_-])`),
	}

	nameSeparators  = strings.NewReplacer("_", "", "-", "", ".", "")
	credentialNames = strings.Fields(nameSeparators.Replace(strings.Join(credentialKeywords, " ")) + " token clientsecret claimtoken")
)

// findCredential is AGH Runtime's filter. Its refusal never quotes what it found.
func findCredential(body, proof, ext json.RawMessage) *Error {
	refusal := func(field string) *Error {
		return malformed("%s seems to hold a credential; send patches and secrets by reference", field)
	}
	anyValue := func(object json.RawMessage) bool {
		if object == nil {
			return false
		}
		for _, value := range members(object) {
			if holdsCredential(value) {
				return true
			}
		}
		return false
	}
	switch {
	case holdsCredential(body):
		return refusal("body")
	case anyValue(proof):
		return refusal("proof")
	case anyValue(ext):
		return refusal("ext")
	}
	return nil
}

func holdsCredential(value json.RawMessage) bool {
	switch value[0] {
	case '"':
		return textHoldsCredential(unquote(value))
	case '[':
		for element := range elements(value) {
			if holdsCredential(element) {
				return true
			}
		}
	case '{':
		for name, member := range members(value) {
			named := slices.Contains(credentialNames, nameSeparators.Replace(strings.ToLower(name)))
			if named && !isVacant(member) || textHoldsCredential(name) || holdsCredential(member) {
				return true
			}
		}
	}
	return false
}

func isVacant(value json.RawMessage) bool {
	switch value[0] {
	case '"':
		return isBlank(unquote(value))
	case '[', '{':
		return isEmpty(value)
	}
	return value[0] == 'n'
}

func textHoldsCredential(text string) bool {
	for _, pattern := range credentialPatterns {
		for _, match := range pattern.FindAllStringSubmatch(text, -1) {
			if strings.Trim(match[1], `"'`) != redacted {
				return true
			}
		}
	}
	return false
}
