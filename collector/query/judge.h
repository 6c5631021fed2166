/* Gives the changes between a call tree's sides their intervals. */
#pragma once

#include "collector/model/call_tree.h"
#include "collector/query/query.h"

/* It also finds how much each side has of what the tree is `per`. The request must name the tree's event. */
void call_tree_judge(struct call_tree *tree, struct query *query);

/* Fails the query, and returns false, if a side has nothing to compare. */
bool call_tree_require_sides(const struct call_tree *tree, struct query *query);
