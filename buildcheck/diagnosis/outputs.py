"""Tells whether two builds give the same outputs for a model, with equal weights and input."""

from buildcheck.model.serving import Outputs
from buildcheck.targets.launch import Worker, WorkerFailed
from buildcheck.targets.observe import Side
from buildcheck.targets.replies import ModelOutputs, OutputValues
from buildcheck.targets.workloads.model import Model

# Orders of summation differ, and so does rounding: far more with half floats and on a GPU.
TOLERANCE, LOW_PRECISION_TOLERANCE = 5e-3, 5e-2


def _error(ours: OutputValues, theirs: OutputValues) -> float:
    """Give the largest difference, relative to each output's largest value. Skip NaN and inf."""
    errors = [0.0]
    for one, other in zip(ours, theirs, strict=True):
        pairs = [(a, b) for a, b in zip(one, other, strict=True) if a is not None and b is not None]
        if scale := max((abs(value) for pair in pairs for value in pair), default=0):
            errors.append(max(abs(a / scale - b / scale) for a, b in pairs))
    return max(errors)


def _finite(sampled: OutputValues) -> list[bool]:
    return [value is not None for output in sampled for value in output]


def judge(ours: ModelOutputs, theirs: ModelOutputs, on_gpu: bool = False) -> Outputs:
    if ours.digest != theirs.digest:
        return Outputs("not-compared", "the two builds do not have the same network by this name")
    if ours.shapes != theirs.shapes:
        return Outputs("differ", f"their shapes are {ours.shapes} and {theirs.shapes}")
    tolerance = LOW_PRECISION_TOLERANCE if on_gpu or ours.half else TOLERANCE
    if all(_error(side.values, side.again) > tolerance for side in (ours, theirs)):
        return Outputs("not-compared", "they change from call to call on both builds")
    finite = _finite(ours.values)
    if finite != _finite(theirs.values):
        return Outputs("differ", "one build gives NaN or infinity where the other does not")
    if not any(value for side in (ours, theirs) for output in side.values for value in output):
        return Outputs("not-compared", "both builds give only zeros or NaN for the test input")
    error = _error(ours.values, theirs.values)
    if error <= tolerance:
        return Outputs("same", None, error, tolerance)
    apart = f"they are up to {error:.1%} of the largest value apart"
    if ours.chooses:
        why = f"{apart}, but rounding alone can do that to a model that ranks or rounds"
        return Outputs("not-compared", why, error, tolerance)
    return Outputs("differ", f"{apart}, where rounding explains {tolerance:.1%}", error, tolerance)


def computed(model: Model, side: Side) -> ModelOutputs:
    launch = side.launch
    with Worker(launch) as worker:
        worker.load()
        arguments = model.arguments(launch.machine)
        return worker.call("model_outputs", ModelOutputs, device=launch.device, **arguments)


def compare(model: Model, target: Side, reference: Side | None) -> Outputs:
    if reference is None:
        return Outputs("not-compared", "there is no second build")
    try:
        return judge(computed(model, target), computed(model, reference), target.launch.on_gpu)
    except WorkerFailed as failed:
        return Outputs("not-compared", failed.failure.message)
