/* `query diff`, and the formats of `query profile` that draw: the queries that are answered from a call tree.
 */
#include "collector/export/tree_formats.h"
#include "collector/query/judge.h"
#include "collector/query/tree_reader.h"

static void write_tree(struct query *query, const struct call_tree *tree)
{
    switch (query->request->format) {
    case FORMAT_FLAME:
        tree_write_flame(query->out, tree);
        break;
    case FORMAT_HTML:
        tree_write_html(query->out, tree, query->notes);
        break;
    case FORMAT_SVG:
        tree_write_svg(query->out, tree);
        break;
    case FORMAT_JSON:
        tree_write_json(query->out, tree);
        break;
    case FORMAT_FOLDED:
        tree_write_folded(query->out, tree);
        break;
    default:
        tree_write_top(query->out, tree, query->request->limit);
    }
}

void query_flame(struct query *query)
{
    struct call_tree tree;
    call_tree_read(&tree, query, false);
    if (query->result == 0)
        write_tree(query, &tree);
    call_tree_free(&tree);
}

/* The page has its own words for a side that is missing. */
void query_diff(struct query *query)
{
    struct call_tree tree;
    call_tree_read(&tree, query, true);
    if (query->result == 0 &&
        (query->request->format == FORMAT_FLAME || call_tree_require_sides(&tree, query)))
        write_tree(query, &tree);
    call_tree_free(&tree);
}
