#include "cst.h"

#include <stdlib.h>

typedef struct {
	uint32_t row, column;
} TSPoint;

typedef struct {
	void *payload;
	const char *(*read)(void *payload, uint32_t offset, TSPoint position, uint32_t *length);
	int encoding;
} TSInput;

void ts_set_allocator(void *(*)(size_t), void *(*)(size_t, size_t), void *(*)(void *, size_t), void (*)(void *));
void *ts_parser_new(void);
void ts_parser_delete(void *parser);
bool ts_parser_set_language(void *parser, const void *language);
void ts_parser_set_cancellation_flag(void *parser, const size_t *flag);
void *ts_parser_parse(void *parser, const void *old_tree, TSInput input);

// How much text the lexer gets at a time. It asks again for what it has left behind.
enum { chunk_size = 1024 };

static _Thread_local struct {
	uint64_t spent, limit;
	size_t exceeded;
} meter;

static void charge(uint64_t cost) {
	meter.spent += cost;
	meter.exceeded = meter.spent > meter.limit;
}

// tree-sitter does not check for a failed allocation.
static void *charged(void *block, size_t size) {
	if (block == NULL && size > 0) {
		abort();
	}
	charge(size);
	return block;
}

static void *metered_malloc(size_t size) { return charged(malloc(size), size); }

static void *metered_calloc(size_t count, size_t size) { return charged(calloc(count, size), count * size); }

static void *metered_realloc(void *block, size_t size) { return charged(realloc(block, size), size); }

void cst_install_meter(void) { ts_set_allocator(metered_malloc, metered_calloc, metered_realloc, free); }

typedef struct {
	const char *text;
	uint32_t length;
} source;

static const char *read_chunk(void *payload, uint32_t offset, TSPoint position, uint32_t *length) {
	const source *from = payload;
	uint32_t rest = offset < from->length ? from->length - offset : 0;
	*length = rest < chunk_size ? rest : chunk_size;
	charge(*length);
	if (meter.exceeded || rest == 0) {
		*length = 0;
		return "";
	}
	return from->text + offset;
}

void *cst_parse(const void *language, const char *text, uint32_t length, uint64_t budget, uint64_t *cost) {
	// A parser that was stopped would resume that parse, so none is reused.
	void *parser = ts_parser_new();
	ts_parser_set_language(parser, language);
	ts_parser_set_cancellation_flag(parser, &meter.exceeded);
	meter.spent = 0;
	meter.limit = budget;
	meter.exceeded = 0;
	source from = {text, length};
	void *tree = ts_parser_parse(parser, NULL, (TSInput){&from, read_chunk, 0});
	*cost = meter.spent;
	ts_parser_delete(parser);
	if (*cost > budget) {
		ts_tree_delete(tree);
		return NULL;
	}
	return tree;
}
