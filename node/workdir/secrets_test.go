package workdir

import "testing"

func TestOnlyWholeSecretsAreMasked(t *testing.T) {
	secrets := Secrets{}.With([]string{"sk-12345678", "aaaaaaab", "sk-12345678"})
	for text, want := range map[string]string{
		"": "", "sk-1234567": "sk-1234567", "sk-12345679": "sk-12345679", "sk-12345678": masked,
		"sk-sk-12345678\x00sk-12345678": "sk-" + masked + "\x00" + masked, "aaaaaaaaaab": "aaa" + masked,
	} {
		if got := secrets.mask(text); got != want {
			t.Errorf("%q is masked as %q, want %q", text, got, want)
		}
	}
}
