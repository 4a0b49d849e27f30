/*
 * Accumulates the probe time that a process tree may spend (its credit), and subtracts what its
 * children spent beyond their own budgets.
 */
#include "probe/process_tree_budget.h"

#include <math.h>

/*
 * The fraction of a process tree's slowdown budget that is for short-lived children. The rest is
 * for long-lived processes and the machine-wide hooks.
 */
#define CHILDREN_PART 0.3
/*
 * Amounts of unused probe time (credit), in seconds: N means what the whole budget allows in N
 * seconds.
 */
#define MAX_CREDIT_S 4.0
#define MAX_DEBT_S 20.0
#define OVERHEAD_NS (10.0 * NS_PER_S)

static double share_at(const struct tree_budget *tree, u64 now_ns)
{
	return budget_share_of_pct(overhead_limit_pct(&tree->limit, now_ns - tree->began_ns));
}

void tree_budget_start(struct tree_budget *tree, const struct overhead_limit *limit, u64 now_ns)
{
	*tree = (struct tree_budget){.limit = *limit, .began_ns = now_ns, .updated_ns = now_ns};
	tree->credit_ns = share_at(tree, now_ns) * MAX_CREDIT_S * NS_PER_S;
}

static void catch_up(struct tree_budget *tree, u64 now_ns)
{
	if (now_ns <= tree->updated_ns)
		return;
	double elapsed_ns = (double)(now_ns - tree->updated_ns), share = share_at(tree, now_ns);

	tree->credit_ns = MIN(tree->credit_ns + share * CHILDREN_PART * elapsed_ns,
			      share * MAX_CREDIT_S * NS_PER_S);
	tree->charged_ns *= exp(-elapsed_ns / OVERHEAD_NS);
	tree->updated_ns = now_ns;
}

void tree_budget_charge(struct tree_budget *tree, u64 cost_ns, u64 lived_ns, u64 now_ns)
{
	catch_up(tree, now_ns);
	double share = share_at(tree, tree->updated_ns);
	double excess_ns = MAX((double)cost_ns - share * (double)lived_ns, 0);

	tree->charged_ns += excess_ns;
	tree->credit_ns = MAX(tree->credit_ns - excess_ns, -share * MAX_DEBT_S * NS_PER_S);
}

bool tree_budget_is_in_debt(struct tree_budget *tree, u64 now_ns)
{
	catch_up(tree, now_ns);
	return tree->credit_ns < 0;
}

double tree_budget_overhead_pct(struct tree_budget *tree, u64 now_ns)
{
	catch_up(tree, now_ns);
	double age_ns = (double)MAX(tree->updated_ns - tree->began_ns, NS_PER_S);

	return budget_pct_of_share(tree->charged_ns /
				   (OVERHEAD_NS * (1 - exp(-age_ns / OVERHEAD_NS))));
}
