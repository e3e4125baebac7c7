"""Runs, jobs and trials in SQLite or PostgreSQL: the truth about a run."""
