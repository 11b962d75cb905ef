#include "cst.h"

typedef struct {
	const void *tree, *id;
	uint32_t context[3];
} TSTreeCursor;

TSNode ts_tree_root_node(const void *tree);
uint32_t ts_node_descendant_count(TSNode);
uint32_t ts_node_start_byte(TSNode);
uint32_t ts_node_end_byte(TSNode);
uint16_t ts_node_symbol(TSNode);
bool ts_node_is_named(TSNode);
bool ts_node_is_missing(TSNode);
bool ts_node_has_error(TSNode);
TSTreeCursor ts_tree_cursor_new(TSNode);
void ts_tree_cursor_delete(TSTreeCursor *);
TSNode ts_tree_cursor_current_node(const TSTreeCursor *);
uint16_t ts_tree_cursor_current_field_id(const TSTreeCursor *);
bool ts_tree_cursor_goto_first_child(TSTreeCursor *);
bool ts_tree_cursor_goto_next_sibling(TSTreeCursor *);
bool ts_tree_cursor_goto_parent(TSTreeCursor *);

uint32_t cst_count(const void *tree) { return ts_node_descendant_count(ts_tree_root_node(tree)); }

uint32_t cst_flatten(const void *tree, cst_node *nodes, TSNode *handles, uint32_t room) {
	TSTreeCursor cursor = ts_tree_cursor_new(ts_tree_root_node(tree));
	uint32_t count = 0, parent = 0;
	for (;;) {
		uint32_t at = count++;
		TSNode node = handles[at] = ts_tree_cursor_current_node(&cursor);
		cst_node *out = &nodes[at];
		*out = (cst_node){ts_node_start_byte(node), ts_node_end_byte(node), parent, count, ts_node_symbol(node)};
		if (ts_node_is_named(node)) {
			out->flags = cst_named;
			out->field = ts_tree_cursor_current_field_id(&cursor);
		}
		if ((at == 0 || nodes[parent].flags & cst_has_error) && ts_node_has_error(node)) {
			out->flags |= cst_has_error | (ts_node_is_missing(node) ? cst_missing : 0);
		}
		if (count < room && ts_tree_cursor_goto_first_child(&cursor)) {
			parent = at;
			continue;
		}
		while (at > 0 && (count == room || !ts_tree_cursor_goto_next_sibling(&cursor))) {
			ts_tree_cursor_goto_parent(&cursor);
			at = parent;
			nodes[at].after = count;
			parent = nodes[at].parent;
		}
		if (at == 0) {
			break;
		}
	}
	ts_tree_cursor_delete(&cursor);
	return count;
}
