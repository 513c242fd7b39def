"""Imitation of the search teacher or of the logged driver."""
