"""Runs the real selection on scripted times."""

import contextlib
import math
import random
from dataclasses import dataclass, field
from types import SimpleNamespace

from buildcheck.model.kernels import WORKLOAD
from buildcheck.pick.candidates import BLAS, MKLDNN, THREADS, Build, Candidate
from buildcheck.pick.rounds import RoundRunner
from buildcheck.pick.selection import Selection
from buildcheck.targets.launch import Launch
from buildcheck.targets.observe import Side
from buildcheck.timing.bench import paired
from tests.logic.simulation import HOST, ScriptedRound, build

MACHINE = SimpleNamespace(host=HOST, environ={}, place=None)
TODAY = "mxnet-mkl==1.4.1"
HASWELL, OFF = {"OPENBLAS_CORETYPE": "Haswell"}, {"MXNET_MKLDNN_ENABLED": "0"}
# Milliseconds a batch at the defaults, as timed by hand on LSTNet or guessed from a neighbour.
LSTNET = {
    TODAY: 633, "mxnet-mkl==1.1.0": 407, "mxnet-mkl==1.2.0": 600, "mxnet-mkl==1.2.1.post1": 605,
    "mxnet-mkl==1.3.0.post0": 620, "mxnet-mkl==1.3.1": 625, "mxnet-mkl==1.4.0.post0": 630,
    "mxnet==1.1.0.post0": 474, "mxnet==1.2.0": 690, "mxnet==1.2.1.post1": 690,
    "mxnet==1.3.0.post0": 695, "mxnet==1.3.1": 698, "mxnet==1.4.0.post0": 690, "mxnet==1.4.1": 690,
}  # fmt: skip


def threads(count):
    return {"OMP_NUM_THREADS": str(count)}


def lstnet(wheel, env):
    """The slowest wheel is the fastest once both of its settings are changed, and only then."""
    factor = 0.8 if "OPENBLAS_CORETYPE" in env else 1
    if "OMP_NUM_THREADS" in env:
        factor *= 0.6 if wheel == "mxnet==1.3.1" else 0.93 if "1.1.0" in wheel else 0.8
    return LSTNET[wheel] * factor * (1.1 if "MXNET_MKLDNN_ENABLED" in env else 1)


@dataclass
class Simulated(paired.Work):
    """`cost(wheel, env)` gives milliseconds, or raises. Each process takes a second."""

    cost: object
    noise: float
    rng: random.Random
    starts: int = 0
    sizes: list = field(default_factory=list)

    def fresh_round(self, sides):
        self.starts += len(sides)
        self.sizes.append(len(sides))
        drift = self.rng.lognormvariate(0, 0.2)  # the machine's own speed changes between rounds

        def timer(side):
            level = drift * self.rng.lognormvariate(0, self.noise) / 1000
            return lambda _: [level * self.cost(side.launch.spec, side.launch.changes)] * 10

        return contextlib.nullcontext(ScriptedRound([timer(side) for side in sides]))


def builds(wheels, counts=(2,), tunable=True):
    for place, wheel in enumerate(wheels):
        settings = {THREADS: [threads(count) for count in counts]}
        settings |= {MKLDNN: [OFF]} if "mkl" in wheel else {BLAS: [HASWELL]}
        facts = build(wheel, official_wheel=wheel)
        side = Side(Launch(MACHINE, wheel, "python"), facts)
        yield Build(wheel if place else None, side, settings if tunable else {}, place)


def prepared(
    cost, every_build, noise=0.02, seed=0, margin=0.15, budget=None, vet=lambda candidate: None
):
    work = Simulated(cost, noise, random.Random(seed))
    plan = paired.Plan({WORKLOAD: WORKLOAD}, margin=margin)
    runner = RoundRunner(
        Candidate(every_build[0], {}), work, plan, budget=budget, clock=lambda: work.starts
    )
    return Selection(runner, vet)


def selected(cost, wheels=LSTNET, counts=(2,), tunable=True, **how):
    every_build = list(builds(wheels, counts, tunable))
    selection = prepared(cost, every_build, **how)
    selection.run(every_build)
    return selection


def true_cost(cost, candidate):
    return cost(candidate.side.launch.spec, candidate.env)


def close(found, wanted, within):
    return abs(math.log(found / wanted)) <= math.log1p(within)
