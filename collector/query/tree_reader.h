/* Fills a call tree from the store. */
#pragma once

#include "collector/model/call_tree.h"
#include "collector/query/query.h"

/* Of the request's event, or else of the main one. Free it whether or not the query fails. */
void call_tree_read(struct call_tree *tree, struct query *query, bool with_base);
