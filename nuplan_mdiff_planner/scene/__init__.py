"""What the planner reads from an observation: routes, reference lines and forecasts."""
