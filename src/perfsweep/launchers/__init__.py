"""Ways to start a workload: each turns a trial's parameters into the files that run it."""
