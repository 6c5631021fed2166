/* `query diff`, and `query profile --format flame`: the queries that are answered from a call tree. */
#include <errno.h>

#include "collector/export/tree_formats.h"
#include "collector/query/tree_reader.h"

void query_flame(struct query *query)
{
    struct call_tree tree;
    call_tree_read(&tree, query, false);
    if (query->result == 0)
        tree_write_flame(query->out, &tree);
    call_tree_free(&tree);
}

/* A side that was not measured is not a side that was idle, so there is no difference to give. */
static void write_difference(struct query *query, const struct call_tree *tree)
{
    const struct request *request = query->request;
    const char *silent = !tree->sides[SIDE_BASE].device_ns        ? "base"
                         : !tree->sides[SIDE_SELECTION].device_ns ? "selection"
                                                                  : NULL;
    const char *event = call_tree_event(tree);
    if (request->format == FORMAT_FLAME)
        tree_write_flame(query->out, tree);
    else if (silent)
        query->result = error_set(query->error, EINVAL,
                                  "the %s was not sampled%s%s in its range, apart from what the other side "
                                  "has, so there is nothing to compare; "
                                  "`query labels` and `query devices` list what is stored",
                                  silent, *event ? " on " : "", event);
    else if (tree->per && !(tree->sides[SIDE_BASE].units > 0 && tree->sides[SIDE_SELECTION].units > 0))
        query->result = error_set(
            query->error, EINVAL,
            "the %s has no packets to divide by; `query packets` lists what was received, or leave out --per",
            tree->sides[SIDE_BASE].units > 0 ? "selection" : "base");
    else if (request->format == FORMAT_JSON)
        tree_write_json(query->out, tree);
    else if (request->format == FORMAT_FOLDED)
        tree_write_folded(query->out, tree);
    else
        tree_write_top(query->out, tree, request->limit);
}

void query_diff(struct query *query)
{
    struct call_tree tree;
    call_tree_read(&tree, query, true);
    if (query->result == 0)
        write_difference(query, &tree);
    call_tree_free(&tree);
}
