"""Kernels that interpret an observation and judge plans against it."""
