"""Every Python that the tests start loads this. By default, a third of a short Prefect process is spent collecting."""

import atexit
import gc

gc.set_threshold(100_000)
atexit.register(gc.freeze)
