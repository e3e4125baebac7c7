"""Where the flows run."""
