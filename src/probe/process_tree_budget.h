/*
 * The slowdown budget that a process tree has for short-lived children. Probes cost a child most as
 * it starts, and its own budget allows that in advance. When the child exits, any cost beyond its
 * share of its lifetime counts against the tree. While the tree's credit is negative ("in debt"),
 * probes for its new children are deferred.
 */
#pragma once

#include "probe/budget.h"

struct tree_budget {
	struct overhead_limit limit;
	u64 began_ns, updated_ns;
	double credit_ns;
	double charged_ns; /* the children's recent excess cost; it decays exponentially */
};

void tree_budget_start(struct tree_budget *tree, const struct overhead_limit *limit, u64 now_ns);
/* For a child whose probes cost it `cost_ns` in a life of `lived_ns`. */
void tree_budget_charge(struct tree_budget *tree, u64 cost_ns, u64 lived_ns, u64 now_ns);
bool tree_budget_is_in_debt(struct tree_budget *tree, u64 now_ns);
/* The job's slowdown, in percent, from its children's excess cost. */
double tree_budget_overhead_pct(struct tree_budget *tree, u64 now_ns);
