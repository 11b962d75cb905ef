// A watched_disk is never freed, since the handler may be reading it.
struct watched_disk {
	char *dir, *reserve;
	volatile int active;
	struct watched_disk *next;
};

// watch_disk must not be called twice at once.
void watch_disk(struct watched_disk *disk);
void unwatch_disk(struct watched_disk *disk);
