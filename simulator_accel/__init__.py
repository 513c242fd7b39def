"""nuPlan's closed loop, compiled."""
