#include "meter.h"

#include <stdlib.h>

// These are in the tree-sitter that the Go binding links.
void ts_set_allocator(void *(*)(size_t), void *(*)(size_t, size_t), void *(*)(void *, size_t), void (*)(void *));
void ts_parser_set_cancellation_flag(void *parser, const size_t *flag);

static _Thread_local struct {
	uint64_t spent, limit;
	size_t exceeded;
} meter;

uint64_t meter_charge(uint64_t cost) {
	meter.spent += cost;
	meter.exceeded = meter.spent > meter.limit;
	return meter.spent;
}

// tree-sitter does not check for a failed allocation.
static void *charged(void *block, size_t size) {
	if (block == NULL && size > 0) {
		abort();
	}
	meter_charge(size);
	return block;
}

static void *metered_malloc(size_t size) { return charged(malloc(size), size); }

static void *metered_calloc(size_t count, size_t size) { return charged(calloc(count, size), count * size); }

static void *metered_realloc(void *block, size_t size) { return charged(realloc(block, size), size); }

void meter_install(void) { ts_set_allocator(metered_malloc, metered_calloc, metered_realloc, free); }

void meter_start(void *parser, uint64_t limit) {
	meter.spent = 0;
	meter.limit = limit;
	meter.exceeded = 0;
	ts_parser_set_cancellation_flag(parser, &meter.exceeded);
}

uint64_t meter_stop(void *parser) {
	ts_parser_set_cancellation_flag(parser, NULL);
	return meter.spent;
}
