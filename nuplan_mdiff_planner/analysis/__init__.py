"""Reports, traces and pictures of drives."""
