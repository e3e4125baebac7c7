"""Credentials that nobody declared: `finding` knows one when it sees it, and `blotting` keeps it from being shown."""
