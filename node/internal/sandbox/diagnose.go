package sandbox

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
)

// Error says why commands cannot be isolated on this machine.
type Error struct {
	Cause  string
	Advice string // the next step, on one line
}

func (e *Error) Error() string { return e.Cause + "; " + e.Advice }

// The kernel's switches for user namespaces. Debian added the second, and Ubuntu the third.
const (
	maxNamespaces    = "user.max_user_namespaces"
	userNamespaces   = "kernel.unprivileged_userns_clone"
	apparmorRestrict = "kernel.apparmor_restrict_unprivileged_userns"
)

type container string

const (
	docker     container = "Docker"
	podman     container = "Podman"
	kubernetes container = "Kubernetes"
)

// facts is what can be known of why bubblewrap failed.
type facts struct {
	system     string // as runtime.GOOS
	bwrap      string // its real path; empty if it is not installed
	output     string
	root       bool
	sysctls    map[string]string // empty for one that this kernel lacks
	container  container
	seccomp    bool   // a filter limits the node's system calls
	label      string // the node's AppArmor profile or SELinux context
	maskedProc bool   // part of /proc is covered, so the kernel refuses to mount another
}

func readFacts(bwrap, output string) facts {
	f := facts{system: runtime.GOOS, output: output, root: os.Geteuid() == 0, sysctls: map[string]string{}}
	if bwrap != "" {
		f.bwrap = resolve(bwrap)
	}
	for _, name := range []string{maxNamespaces, userNamespaces, apparmorRestrict} {
		f.sysctls[name] = readText("/proc/sys/" + strings.ReplaceAll(name, ".", "/"))
	}
	switch {
	case os.Getenv("KUBERNETES_SERVICE_HOST") != "":
		f.container = kubernetes
	case exists("/run/.containerenv"):
		f.container = podman
	case exists("/.dockerenv"):
		f.container = docker
	}
	mode, _ := numberIn(readText("/proc/self/status"), "Seccomp:")
	f.seccomp = mode != 0
	f.label = readText("/proc/self/attr/current")
	f.maskedProc = masksProc(readText("/proc/self/mountinfo"))
	return f
}

func masksProc(mountinfo string) bool {
	const pointField = 4
	for line := range strings.Lines(mountinfo) {
		if fields := strings.Fields(line); len(fields) > pointField {
			// The kernel keeps those two folders empty for the purpose.
			rest, below := strings.CutPrefix(fields[pointField], "/proc/")
			if below && rest != "sys/fs/binfmt_misc" && rest != "fs/nfsd" {
				return true
			}
		}
	}
	return false
}

func diagnose(f facts) *Error {
	const restart = ", and restart the node"
	switch {
	case f.system != "linux":
		return &Error{"bubblewrap runs only on Linux", "run the node in a Linux virtual machine, or join one to the cluster"}
	case f.bwrap == "":
		return &Error{"bubblewrap is not installed", "install bubblewrap (`sudo apt-get install bubblewrap`, or `sudo dnf install bubblewrap`)" + restart}
	}
	said, _, _ := strings.Cut(strings.TrimSpace(f.output), "\n")
	// Bubblewrap guesses at the cause, and wrongly under seccomp.
	said, _, _ = strings.Cut(said, ", likely because")
	fault := func(cause, advice string) *Error {
		if said != "" {
			cause += " (" + said + ")"
		}
		return &Error{cause, advice}
	}
	where := ""
	if f.container != "" {
		where = "on the container's host, "
	}
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(f.output, phrase) })
	}
	refused := says("namespace", "Permission denied", "not permitted", "NETLINK_ROUTE")
	restricted := f.sysctls[apparmorRestrict] == "1" && (!f.root || f.container != "")
	const off = "bubblewrap needs user namespaces, and they are turned off"
	switch options := f.containerOptions(); {
	case says("Cannot allocate memory", "Resource temporarily unavailable", "Too many open files"):
		return fault("bubblewrap found the node's machine out of memory, processes or files",
			"see what holds them (`free -m`, `ulimit -a`), or start the node with a lower --gate-runs")
	case refused && f.sysctls[maxNamespaces] == "0":
		return fault(off, where+setSysctl(maxNamespaces, "15000")+restart)
	case refused && f.sysctls[userNamespaces] == "0" && !f.root:
		return fault(off, where+setSysctl(userNamespaces, "1")+restart)
	case says("ENOSPC"):
		return fault("bubblewrap found the kernel's allowance of namespaces used up", where+"raise the limit that `sysctl user` shows to be low")
	case refused && len(options) > 0:
		advice := "start the container with `--security-opt " + strings.Join(options, " --security-opt ") + "`"
		if f.container == kubernetes {
			advice = "give the pod `hostUsers: false`, and its container the securityContext `{" + strings.Join(options, ", ") + "}`"
		}
		if restricted {
			advice += "; also, " + where + allowInAppArmor(f.bwrap)
		}
		return fault(string(f.container)+" keeps bubblewrap from making a sandbox in this container", advice)
	case restricted && says("uid map", "RTM_NEWADDR"), restricted && refused && !f.seccomp && !f.maskedProc:
		return fault("AppArmor keeps bubblewrap from using user namespaces", where+allowInAppArmor(f.bwrap)+restart)
	case refused && (f.seccomp || f.maskedProc):
		return fault("the service or container that runs the node keeps bubblewrap from making a sandbox",
			"in a systemd unit (`systemctl edit --full UNIT`), remove RestrictNamespaces, RestrictAddressFamilies, SystemCallFilter, "+
				"ProtectHostname, ProtectKernelTunables and ProtectKernelLogs"+restart)
	}
	return fault("bubblewrap could not start a command",
		"as the node's user, run `"+f.bwrap+" --unshare-all --ro-bind / / --proc /proc true`, and look for a denial in `sudo dmesg`")
}

// containerOptions lifts those of a container's defaults that stop bubblewrap and are still in force.
func (f facts) containerOptions() (options []string) {
	for _, limit := range []struct {
		inForce bool
		lift    map[container]string
	}{
		{f.seccomp, map[container]string{docker: "seccomp=unconfined", podman: "seccomp=unconfined", kubernetes: "seccompProfile: {type: Unconfined}"}},
		{strings.HasSuffix(f.label, "(enforce)"), map[container]string{docker: "apparmor=unconfined", podman: "apparmor=unconfined", kubernetes: "appArmorProfile: {type: Unconfined}"}},
		{strings.Contains(f.label, ":container_t:"), map[container]string{docker: "label=disable", podman: "label=disable", kubernetes: "seLinuxOptions: {type: container_engine_t}"}},
		{f.maskedProc, map[container]string{docker: "systempaths=unconfined", podman: "unmask=ALL", kubernetes: "procMount: Unmasked"}},
	} {
		if limit.inForce && f.container != "" {
			options = append(options, limit.lift[f.container])
		}
	}
	return options
}

func setSysctl(name, value string) string {
	return fmt.Sprintf("run `echo %s=%s | sudo tee /etc/sysctl.d/99-userns.conf && sudo sysctl --system`", name, value)
}

func allowInAppArmor(bwrap string) string {
	return "give it a profile with `echo 'abi <abi/4.0>, profile bwrap " + bwrap + " flags=(unconfined) { userns, }' | " +
		"sudo tee /etc/apparmor.d/bwrap && sudo apparmor_parser -r /etc/apparmor.d/bwrap`"
}
