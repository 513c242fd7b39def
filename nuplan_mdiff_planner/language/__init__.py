"""Plain language to driving style."""
