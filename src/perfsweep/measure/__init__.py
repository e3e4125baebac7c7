"""From logs, result files, tables and traces to what a trial showed."""
