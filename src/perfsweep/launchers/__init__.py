"""Ways to start a workload: each turns a trial's parameters into the scripts that run or submit it."""
