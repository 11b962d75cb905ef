#include "cst.h"

typedef struct {
	TSNode node;
	uint32_t index;
} TSQueryCapture;

typedef struct {
	uint32_t id;
	uint16_t pattern_index, capture_count;
	const TSQueryCapture *captures;
} TSQueryMatch;

uint32_t ts_node_start_byte(TSNode);
void *ts_query_cursor_new(void);
void ts_query_cursor_delete(void *cursor);
void ts_query_cursor_set_max_start_depth(void *cursor, uint32_t depth);
void ts_query_cursor_exec(void *cursor, const void *query, TSNode);
bool ts_query_cursor_next_match(void *cursor, TSQueryMatch *);

// Finds a node among those from low to before high, which are in order of their start. It returns high for none.
static uint32_t index_of(TSNode node, const cst_node *nodes, const TSNode *handles, uint32_t low, uint32_t high) {
	uint32_t start = ts_node_start_byte(node);
	for (uint32_t above = high; low < above;) {
		uint32_t middle = low + (above - low) / 2;
		if (nodes[middle].start < start) {
			low = middle + 1;
		} else {
			above = middle;
		}
	}
	while (low < high && handles[low].id != node.id) {
		low++;
	}
	return low;
}

uint32_t cst_match(const void *query, const cst_node *nodes, const TSNode *handles, uint32_t at, cst_capture *out, uint32_t room) {
	void *cursor = ts_query_cursor_new();
	ts_query_cursor_set_max_start_depth(cursor, 0);
	ts_query_cursor_exec(cursor, query, handles[at]);
	uint32_t count = 0;
	TSQueryMatch match;
	for (uint32_t number = 0; ts_query_cursor_next_match(cursor, &match); number++) {
		for (uint16_t i = 0; i < match.capture_count; i++) {
			uint32_t node = index_of(match.captures[i].node, nodes, handles, at, nodes[at].after);
			if (node < nodes[at].after && count++ < room) {
				out[count - 1] = (cst_capture){match.pattern_index, number, match.captures[i].index, node};
			}
		}
	}
	ts_query_cursor_delete(cursor);
	return count;
}
