"""Measurements that perfsweep did not make: tables and logs, for `compare` and `trend`."""
