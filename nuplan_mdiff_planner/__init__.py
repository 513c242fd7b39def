"""A multi-head diffusion planner for nuPlan."""
