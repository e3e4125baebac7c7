"""The steps of a run, in plain Python: generate, submit, poll, collect, judge, publish."""
