package sandbox

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// mentions checks for each phrase, and for the absence of those that begin with "!".
func mentions(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if phrase, absent := strings.CutPrefix(phrase, "!"); strings.Contains(text, phrase) == absent {
			t.Errorf("%q should be there: %v, in: %s", phrase, !absent, text)
		}
	}
}

func TestDiagnosis(t *testing.T) {
	const (
		noNamespace = "bwrap: No permissions to create new namespace, likely because the kernel does not allow non-privileged user namespaces. " +
			"On e.g. debian this can be enabled with 'sysctl kernel.unprivileged_userns_clone=1'.\n"
		noMap      = "bwrap: setting up uid map: Permission denied\n"
		noLoopback = "bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted\n"
		noProc     = "bwrap: Can't mount proc on /newroot/proc: Operation not permitted\n"
		usedUp     = "bwrap: Creating new namespace failed: nesting depth or /proc/sys/user/max_*_namespaces exceeded (ENOSPC)\n"
	)
	on := map[string]string{maxNamespaces: "63000", userNamespaces: "1"}
	ubuntu := map[string]string{maxNamespaces: "63000", userNamespaces: "1", apparmorRestrict: "1"}
	for name, c := range map[string]struct {
		facts facts
		want  []string
	}{
		"Ubuntu 24.04": {facts{output: noMap, sysctls: ubuntu, label: "unconfined"},
			[]string{"AppArmor", "uid map", "profile bwrap /usr/bin/bwrap", "apparmor_parser -r", "!sysctl"}},
		"Ubuntu 24.04, in a unit with a harmless filter": {facts{output: noLoopback, sysctls: ubuntu, seccomp: true}, []string{"AppArmor", "!systemd"}},
		"Docker's defaults": {facts{output: noNamespace, sysctls: on, root: true, container: docker, seccomp: true, label: "docker-default (enforce)", maskedProc: true},
			[]string{"Docker", "`--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`", "!sysctl", "!apparmor_parser"}},
		"Docker, half mended": {facts{output: noProc, sysctls: on, container: docker, label: "unconfined", maskedProc: true},
			[]string{"systempaths=unconfined", "!seccomp", "!apparmor"}},
		"Docker on Ubuntu 24.04": {facts{output: noNamespace, sysctls: ubuntu, container: docker, seccomp: true},
			[]string{"seccomp=unconfined", "container's host", "apparmor_parser"}},
		"mended Docker on Ubuntu 24.04": {facts{output: noMap, sysctls: ubuntu, root: true, container: docker}, []string{"AppArmor", "container's host", "!--security-opt"}},
		"Podman with SELinux": {facts{output: noProc, sysctls: on, container: podman, label: "system_u:system_r:container_t:s0:c1,c2", maskedProc: true},
			[]string{"label=disable", "unmask=ALL"}},
		"Kubernetes":         {facts{output: noProc, sysctls: on, container: kubernetes, maskedProc: true}, []string{"procMount: Unmasked", "!--security-opt"}},
		"a hardened unit":    {facts{output: noNamespace, sysctls: ubuntu, seccomp: true}, []string{"RestrictNamespaces", "!sysctl", "!AppArmor"}},
		"Debian's switch":    {facts{output: noNamespace, sysctls: map[string]string{maxNamespaces: "63000", userNamespaces: "0"}}, []string{"turned off", userNamespaces + "=1", "!" + maxNamespaces}},
		"none allowed":       {facts{output: usedUp, sysctls: map[string]string{maxNamespaces: "0", userNamespaces: "1"}}, []string{"turned off", maxNamespaces + "=15000", "!" + userNamespaces}},
		"all used":           {facts{output: usedUp, sysctls: on}, []string{"used up", "!turned off"}},
		"no memory":          {facts{output: "bwrap: Creating new namespace failed: Cannot allocate memory", sysctls: ubuntu}, []string{"out of memory", "!AppArmor"}},
		"something else":     {facts{output: "bwrap: Unknown option --as-pid-1\nusage", sysctls: ubuntu, container: docker, seccomp: true}, []string{"(bwrap: Unknown option --as-pid-1)", "!AppArmor", "!--security-opt"}},
		"refused by nothing": {facts{output: noNamespace, sysctls: on}, []string{"dmesg", "!sysctl"}},
	} {
		t.Run(name, func(t *testing.T) {
			c.facts.system, c.facts.bwrap = "linux", "/usr/bin/bwrap"
			mentions(t, diagnose(c.facts).Error(), append(c.want, "bubblewrap", "!\n")...)
		})
	}
	mentions(t, diagnose(facts{system: "linux"}).Error(), "not installed", "apt-get install bubblewrap")
	mentions(t, diagnose(facts{system: "darwin"}).Error(), "only on Linux", "!apt-get")
}

func TestMasksProc(t *testing.T) {
	const host = "22 28 0:21 / /proc rw - proc proc rw\n35 22 0:31 / /proc/sys/fs/binfmt_misc rw - autofs systemd-1 rw\n"
	if masksProc(host) || !masksProc(host+"90 22 0:5 /null /proc/kcore rw - tmpfs tmpfs rw\n") {
		t.Error("only a mount over one of /proc's own files masks it")
	}
}

func TestNewSaysWhyThereIsNoSandbox(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	want := func(phrase string) {
		t.Helper()
		var fault *Error
		if _, err := New(Config{}); !errors.As(err, &fault) || !strings.Contains(fault.Cause, phrase) || fault.Advice == "" {
			t.Errorf("want %q with advice, got %v", phrase, err)
		}
	}
	want("not installed")
	if err := os.WriteFile(filepath.Join(dir, "bwrap"), []byte("#!/bin/sh\necho 'bwrap: out of order' >&2; exit 1"), 0o755); err != nil {
		t.Fatal(err)
	}
	want("bwrap: out of order")
}
