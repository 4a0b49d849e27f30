/*
 * What a process tree may spend on children that come and go. A child's first moments are its
 * dearest, and its own budget lends it the time for them. What it has not earned back when it ends
 * is charged to its tree. While a tree is in debt, its new children wait for their probes.
 */
#pragma once

#include "probe/budget.h"

struct tree_budget {
	struct overhead_limit limit;
	u64 began_ns, updated_ns;
	double credit_ns;
	double charged_ns; /* lately: it fades */
};

void tree_budget_start(struct tree_budget *tree, const struct overhead_limit *limit, u64 now_ns);
/* For a child whose probes cost it `cost_ns` in a life of `lived_ns`. */
void tree_budget_charge(struct tree_budget *tree, u64 cost_ns, u64 lived_ns, u64 now_ns);
bool tree_budget_is_in_debt(struct tree_budget *tree, u64 now_ns);
/* The slowdown of the job by what its children were charged. */
double tree_budget_overhead_pct(struct tree_budget *tree, u64 now_ns);
