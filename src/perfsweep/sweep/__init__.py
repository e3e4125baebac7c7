"""The sweep and cluster files, and their expansion into cases and blocks."""
