"""Generated scenarios."""
