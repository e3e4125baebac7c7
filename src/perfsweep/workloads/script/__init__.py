"""The user's own batch script."""
