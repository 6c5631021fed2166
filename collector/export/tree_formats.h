/* The forms in which a call tree leaves the collector. */
#pragma once

#include <jansson.h>

#include "collector/model/call_tree.h"

/* One JSON object for drawing a flame graph, of a bounded size: the narrowest frames are left out. */
void tree_write_flame(struct buffer *out, const struct call_tree *tree);

/* One file that needs no network. The first is drawn by the page's code, and shows the notes, which are lines
 * of text. */
void tree_write_html(struct buffer *out, const struct call_tree *tree, struct buffer *notes);
void tree_write_svg(struct buffer *out, const struct call_tree *tree);

/* The rest need both sides. Functions come by how much their own load grew, most first. */

/* `change`, `low`, `high` and `significant`. */
json_t *change_fields(struct change change);

/* One sentence on the whole change of a tree that is judged. */
void tree_write_change(struct buffer *out, const struct call_tree *tree);

/* A limit of 0 shows all; otherwise those that changed most, either way. */
void tree_write_top(struct buffer *out, const struct call_tree *tree, uint64_t limit);
void tree_write_json(struct buffer *out, const struct call_tree *tree);

/* `comm;root;...;leaf BASE SELECTION` in weights, with the base's scaled to the selection's device time. */
void tree_write_folded(struct buffer *out, const struct call_tree *tree);
