"""Several fresh processes that serve one model at once."""

import contextlib
from dataclasses import dataclass
from typing import Any

from buildcheck.model.facts import Failure
from buildcheck.targets.launch import Launch, Reply, Worker, WorkerFailed, ask, load_together
from buildcheck.targets.replies import Memory, Served
from buildcheck.targets.workloads.model import Model


@dataclass(frozen=True)
class Run:
    latencies: list[list[float]]  # of each worker's batches
    memory_bytes: int | None

    @property
    def batches_per_second(self) -> float:
        return sum(len(own) / sum(own) for own in self.latencies)


def _checked(answers: list[Reply | Failure]) -> list[Reply]:
    replies = []
    for answer in answers:
        if isinstance(answer, Failure):
            raise WorkerFailed(answer)
        replies.append(answer)
    return replies


def serve(model: Model, launch: Launch, count: int, seconds: float) -> Run:
    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(Worker(launch)) for _ in range(count)]

        def everyone(op: str, reply: type[Reply], patience: float = 0, **args: Any) -> list[Reply]:
            requests = [(worker, op, args) for worker in workers]
            return _checked(ask(requests, reply, launch.machine.timeout + patience))

        _checked(load_together(workers))  # a server's memory is a whole import's
        everyone("start_serving", object, device=launch.device, **model.arguments(launch.machine))
        served = everyone("serve", Served, patience=seconds, seconds=seconds)
        sizes = [memory.size for memory in everyone("memory", Memory) if memory.size]
        return Run([one.latencies for one in served], sum(sizes) if len(sizes) == count else None)
