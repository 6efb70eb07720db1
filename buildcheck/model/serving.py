"""Records a model's outputs on two builds, and its speed when several processes serve it."""

from typing import Literal

from msgspec import Struct

from buildcheck.model.marks import Sentence


class Outputs(Struct, frozen=True):
    """`error` is the largest difference, over the largest value of that output."""

    status: Literal["same", "differ", "not-compared"]
    reason: Sentence | None = None
    error: float | None = None
    tolerance: float | None = None


class ServingRow(Struct, frozen=True, kw_only=True):
    side: Literal["target", "reference"]
    threads: int | None  # in each worker; null without OpenMP
    as_set: bool  # the count that the environment gives
    samples_per_second: float  # of all workers together
    p50_seconds: float  # of one batch
    p99_seconds: float
    batches: int  # how many the percentiles rest on
    memory_bytes: int | None  # of all workers, with shared pages counted once


class Serving(Struct, frozen=True, kw_only=True):
    workers: int
    usable_cpus: int
    batch: int
    rows: tuple[ServingRow, ...]
    threads: int | None = None  # the count to give each worker
