"""A sweep on a cluster, worked out: its cases, variants, allocations and cost."""
