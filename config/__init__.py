"""Hydra and style configuration files."""
