"""From a finished trial to its status and metrics."""
