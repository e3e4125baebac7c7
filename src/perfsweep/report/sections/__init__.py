"""The sections of a run's report. Each takes the `Report` and gives blocks. `report/run.py` has their order."""
