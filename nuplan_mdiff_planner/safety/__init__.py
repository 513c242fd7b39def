"""Cost terms, the safety check, and the rule-made plans that drive when no sample is safe."""
