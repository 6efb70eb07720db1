"""Several fresh processes that serve one model at once."""

import contextlib
from dataclasses import dataclass
from typing import Any

from buildcheck.model.facts import Failure
from buildcheck.targets.launch import Launch, Worker, WorkerFailed, ask, load_together
from buildcheck.targets.workloads.model import Model


@dataclass(frozen=True)
class Run:
    latencies: list[list[float]]  # of each worker's batches
    memory_bytes: int | None

    @property
    def batches_per_second(self) -> float:
        return sum(len(own) / sum(own) for own in self.latencies)


def _checked(answers: list[Any]) -> list[Any]:
    for answer in answers:
        if isinstance(answer, Failure):
            raise WorkerFailed(answer)
    return answers


def serve(model: Model, launch: Launch, count: int, seconds: float) -> Run:
    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(Worker(launch)) for _ in range(count)]

        def everyone(operation: str, patience: float = 0, **arguments: Any) -> list[Any]:
            requests = [(worker, operation, arguments) for worker in workers]
            return _checked(ask(requests, launch.machine.timeout + patience))

        _checked(load_together(workers, quickly=False))  # a server's memory is a whole import's
        everyone("start_serving", device=launch.device, **model.arguments(launch.machine))
        latencies = everyone("serve", patience=seconds, seconds=seconds)
        memory = everyone("memory")
        return Run(latencies, sum(memory) if all(memory) else None)
