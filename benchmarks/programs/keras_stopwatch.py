"""keras_stopwatch.py SCRIPT: prints a Keras script's seconds a batch, with none of our code."""

import os
import runpy
import statistics
import sys
import time
from typing import Any

import keras

WARM_BATCHES, BATCHES = 5, 25
ends = []  # type: Any


def batch_ended(*_: Any, **__: Any) -> None:
    ends.append(time.perf_counter())
    if len(ends) == WARM_BATCHES + BATCHES:
        print(statistics.median(ends[n] - ends[n - 1] for n in range(WARM_BATCHES, len(ends))))
        sys.stdout.flush()
        os._exit(0)


keras.callbacks.CallbackList.on_batch_end = batch_ended
runpy.run_path(sys.argv[1], run_name="__main__")
