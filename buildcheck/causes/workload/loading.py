"""Finds a workload that waits for its data."""

from collections.abc import Iterator

from buildcheck.causes.base import Family, Search, Stage, Suspect
from buildcheck.causes.workload.rewriting import another_way
from buildcheck.model.kernels import WORKLOAD
from buildcheck.model.remedies import Fix, instead
from buildcheck.timing.workloads.schedule import Loader

SUSPICIOUS, PLAIN = 0.25, 0.6  # of the time; MXNet's engine may compute while Python waits
ONCE = "do the work that is the same in every epoch once, and keep the result in memory"


def _fix(loader: Loader) -> Fix:
    if loader.name == "feed_dict":
        return ("feed NumPy arrays of the placeholder's type, converted once, and no Python lists",)
    if loader.name == "tf.data":
        return (
            "add num_parallel_calls to map(), and end with prefetch()",
            instead(f"{ONCE}: cache()"),
        )
    if loader.name == "MXDataIter":
        return ("raise the iterator's preprocess_threads if cores are idle", instead(ONCE))
    if "Loader" in loader.name:
        more = f"more than num_workers={loader.workers}" if loader.workers else "num_workers"
        return (f"give the DataLoader {more} if cores are idle", instead(ONCE))
    if loader.queue:
        return (ONCE,)
    return (ONCE, instead("read ahead, with mx.io.PrefetchingIter"))


def search_gain(search: Search) -> Iterator[Suspect]:
    counts = search.workload.counts if search.workload else None
    if not counts or not counts.loaders:
        return
    share = counts.waiting_share
    if share < SUSPICIOUS:
        return
    slowest = max(counts.loaders, key=lambda loader: loader.waited)
    yield Suspect(
        code="input-bound",
        summary=f"The workload waits for data {share:.0%} of the time, in {slowest.name}",
        subjects=(slowest.name,),
        code_names=(slowest.name,),
        predicts=(WORKLOAD,),
        change=another_way(
            search,
            "BUILDCHECK_REPLAY_INPUT",
            "replaying one batch",
            lambda seen: "the loader was read once" if seen.changes["replayed"] else None,
        ),
        fix=_fix(slowest),
        alone="slowdown",
        unsettled="measured" if share >= PLAIN else None,
    )


FAMILY = Family(search_gain=search_gain, stage=Stage.WORKLOAD, any_framework=True)
