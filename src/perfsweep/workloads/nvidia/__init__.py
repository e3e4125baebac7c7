"""Megatron-Bridge and llmb-run, which submit their own jobs."""
