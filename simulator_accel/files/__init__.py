"""Readers of nuPlan's logs and maps, and the cache."""
