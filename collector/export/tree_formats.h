/* The forms in which a call tree leaves the collector. */
#pragma once

#include "collector/model/call_tree.h"

/* One JSON object for drawing a flame graph, of a bounded size: the narrowest frames are left out. */
void tree_write_flame(struct buffer *out, const struct call_tree *tree);

/* The rest need both sides. Functions come by how much their own load grew, most first. */

/* A limit of 0 shows all; otherwise those that changed most, either way. */
void tree_write_top(struct buffer *out, const struct call_tree *tree, uint64_t limit);
void tree_write_json(struct buffer *out, const struct call_tree *tree);

/* `comm;root;...;leaf BASE SELECTION` in weights, with the base's scaled to the selection's device time. */
void tree_write_folded(struct buffer *out, const struct call_tree *tree);
