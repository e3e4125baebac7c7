"""From a trial's log to one number, or to the reason why there is none."""
