"""Describes an exported or model zoo model, and copies its files to the machine that runs it."""

import difflib
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from buildcheck.errors import TargetError
from buildcheck.probes.mx import exported
from buildcheck.targets.machines.machine import Machine
from buildcheck.targets.workloads.spec import RunContext, Workload

WIDTHS = ("0.25", "0.5", "0.75", "1.0")
ZOO = (
    *(f"resnet{depth}_v{version}" for depth in (18, 34, 50, 101, 152) for version in (1, 2)),
    *(f"vgg{depth}{norm}" for depth in (11, 13, 16, 19) for norm in ("", "_bn")),
    *(f"densenet{depth}" for depth in (121, 161, 169, 201)),
    *(f"mobilenet{version}{width}" for version in ("", "v2_") for width in WIDTHS),
    *("alexnet", "inceptionv3", "squeezenet1.0", "squeezenet1.1"),
)
Shape = tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class Model(Workload):
    name: str  # a path, or a name in the model zoo
    shapes: tuple[tuple[str, Shape], ...] = ()
    train: bool = False
    batch: int | None = None
    workers: int | None = None

    def __post_init__(self) -> None:
        if self.zoo and [name for name, _ in self.shapes] not in ([], ["data"]):
            raise TargetError(f"{self.name} has one input; write its shape as data=1,3,224,224")
        if self.name.endswith(".params"):
            raise TargetError(f"{self.name} holds only parameters; name the -symbol.json beside it")
        if not self.zoo and not self.name.lower().endswith(".json"):
            close = difflib.get_close_matches(self.name.lower(), ZOO, n=1)
            hint = f"did you mean {close[0]}?" if close else "give one, such as resnet50_v1"
            raise TargetError(f"{self.name} is no -symbol.json and no model zoo name; {hint}")

    @property
    def zoo(self) -> str | None:
        return self.name.lower() if self.name.lower() in ZOO else None

    @property
    def input_shapes(self) -> dict[str, Shape]:
        side = 299 if self.zoo == "inceptionv3" else 224
        given = dict(self.shapes) or ({"data": (1, 3, side, side)} if self.zoo else {})
        return {name: (self.batch or shape[0], *shape[1:]) for name, shape in given.items()}

    @property
    def batch_size(self) -> int:
        return next((shape[0] for shape in self.input_shapes.values()), 1)

    @property
    def title(self) -> str:
        name = self.zoo or re.sub(r"(-symbol)?\.json$", "", os.path.basename(self.name))
        return f"{name} {'training' if self.train else 'inference'}"

    def as_options(self) -> dict[str, Any]:
        shapes = tuple(f"{name}={','.join(map(str, shape))}" for name, shape in self.shapes)
        named = {"model": self.name, "shape": shapes, "train": self.train}
        return super().as_options() | named | {"batch": self.batch, "workers": self.workers}

    def check_here(self) -> None:
        if self.zoo:
            return
        if not os.path.isfile(self.name):
            raise TargetError(f"the model {self.name} does not exist; name a -symbol.json file")
        try:
            exported.check_inputs(exported.graph_in(self.name), self.input_shapes)
        except exported.BadModel as problem:
            raise TargetError(str(problem)) from problem

    def arguments(self, machine: Machine) -> dict[str, Any]:
        """Return the arguments for `probes/scripts/models.py`. Copy files the machine lacks."""
        shared = {"shapes": self.input_shapes, "train": self.train}
        if self.zoo:
            return {**shared, "zoo": self.zoo}
        if machine.place and machine.call("stat", path=self.name):
            return {**shared, "path": self.name}
        self.check_here()
        files = {"path": self.name, "params": exported.parameters_of(self.name)}
        return shared | {k: machine.stage(Path(f).resolve()) for k, f in files.items() if f}

    def entry(self, context: RunContext) -> dict[str, Any]:
        return {"probe": "models", "arguments": self.arguments(context.machine)}
