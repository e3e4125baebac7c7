"""Running bash scripts on a cluster's login node."""
