"""nuPlan's closed-loop score, as kernels."""
