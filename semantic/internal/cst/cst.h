#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// These are in the tree-sitter that the Go binding links. Its header cannot be included from another module.
typedef struct {
	uint32_t context[4];
	const void *id, *tree;
} TSNode;

void ts_tree_delete(void *tree);
uint32_t ts_language_field_count(const void *language);

enum { cst_named = 1, cst_missing = 2, cst_has_error = 4 };

// A node of a flat tree, where each is followed by all that lies below it.
typedef struct {
	uint32_t start, end;
	uint32_t parent, after; // after is the index past its last descendant
	uint16_t symbol;
	uint8_t field, flags;
} cst_node;

typedef struct {
	uint32_t pattern, match, name, node;
} cst_capture;

// Counts what tree-sitter allocates from now on. Call it before any parse.
void cst_install_meter(void);

// Returns a tree, or NULL once the cost has passed the budget.
void *cst_parse(const void *language, const char *text, uint32_t length, uint64_t budget, uint64_t *cost);

uint32_t cst_count(const void *tree);

// Fills nodes, which has room for cst_count of them, and returns how many it wrote.
uint32_t cst_flatten(const void *tree, cst_node *nodes, TSNode *handles, uint32_t room);

// Finds the matches that start at one node. It returns the number of their captures, even if out has no room for all.
uint32_t cst_match(const void *query, const cst_node *nodes, const TSNode *handles, uint32_t at, cst_capture *out, uint32_t room);
