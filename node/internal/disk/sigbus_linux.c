// A page of a mapped file that the disk has no block for raises SIGBUS, in goroutines of Badger's that nothing in Go can
// guard. If the handler returns, the instruction runs again. So this one makes room, or waits for it, and returns.
// Only async-signal-safe calls may be used here.

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#include "sigbus_linux.h"

// With less than this free, a page can fail: the kernel allocates up to 2 MiB at once.
#define FULL_BYTES (8 << 20)
// Room may have come back since the fault. One that repeats so often with room has another cause.
#define TRIES_WITH_ROOM 200

static _Atomic(struct watched_disk *) disks;
static struct sigaction runtime_action;

static void nap(long milliseconds) {
	struct timespec duration = {0, milliseconds * 1000000};
	nanosleep(&duration, NULL);
}

// make_room returns whether any watched disk was full.
static int make_room(int *waits) {
	int full = 0;
	for (struct watched_disk *disk = disks; disk != NULL; disk = disk->next) {
		struct statfs space;
		struct stat reserve;
		if (!disk->active || statfs(disk->dir, &space) != 0 || space.f_blocks == 0 || space.f_bavail >= FULL_BYTES / space.f_bsize) {
			continue;
		}
		full = 1;
		if (stat(disk->reserve, &reserve) != 0 || reserve.st_size == 0 || truncate(disk->reserve, 0) != 0) {
			*waits = 1;
		}
	}
	return full;
}

static void on_sigbus(int signal, siginfo_t *info, void *context) {
	static const char notice[] = "agentmesh: the disk filled up in the middle of a write, so the node stands still until disk space is freed\n";
	static __thread void *address, *noticed;
	static __thread int tries;
	int saved = errno, waits = 0;
	if (address != info->si_addr) {
		address = info->si_addr;
		tries = 0;
	}
	if (info->si_code == BUS_ADRERR && make_room(&waits)) {
		tries = 0;
	} else if (info->si_code != BUS_ADRERR || ++tries > TRIES_WITH_ROOM) {
		tries = 0;
		runtime_action.sa_sigaction(signal, info, context);
	} else {
		nap(5);
	}
	if (waits) {
		if (noticed != address && write(STDERR_FILENO, notice, sizeof notice - 1) > 0) {
			noticed = address;
		}
		nap(50);
	}
	errno = saved;
}

void watch_disk(struct watched_disk *disk) {
	disk->next = disks;
	disks = disk;
	if (disk->next == NULL) {
		sigaction(SIGBUS, NULL, &runtime_action);
		struct sigaction action = runtime_action; // with its mask and SA_ONSTACK
		action.sa_sigaction = on_sigbus;
		sigaction(SIGBUS, &action, NULL);
	}
}

void unwatch_disk(struct watched_disk *disk) { disk->active = 0; }
