"""Reads profiler traces, and explains the difference between two. It needs no cluster and no store."""
