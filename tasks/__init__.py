"""Thin Prefect wrappers round the engine's steps, with plain data in and out."""
