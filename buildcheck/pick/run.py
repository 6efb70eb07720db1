"""The command from start to end: the entrants, the race, the releases and the document."""

import contextlib
import dataclasses
import shlex
import warnings
from collections.abc import Sequence

from buildcheck import __version__, wording
from buildcheck.causes.settings import thread_sweep
from buildcheck.diagnosis.examination import examining
from buildcheck.errors import BuildcheckError, TargetError
from buildcheck.facts.catalogue import OfficialWheel
from buildcheck.model import kernels
from buildcheck.model.facts import Failure
from buildcheck.model.pick import Choice, Pick, Regression
from buildcheck.pick import entrants, releases, results, vetting
from buildcheck.pick.heats import BLOCKS, MOST_AT_ONCE, Track, cannot_time_today
from buildcheck.pick.race import RACING_PART, THREADS, Race
from buildcheck.pick.standings import Build, Entry
from buildcheck.privacy import secrets
from buildcheck.progress import Progress, silent
from buildcheck.targets import shell
from buildcheck.targets.launch import Launch
from buildcheck.targets.observe import MxnetSide
from buildcheck.targets.request import Request, timed_kernels
from buildcheck.targets.resolve import Resolver
from buildcheck.targets.spec import PipWheel
from buildcheck.targets.wheels.pip import NoSuchWheel
from buildcheck.targets.workloads.model import Model
from buildcheck.targets.workloads.spec import UsersCode
from buildcheck.timing.bench import paired
from buildcheck.timing.lab import Lab, NoiseMeter
from buildcheck.timing.rounds import BuiltInKernels
from buildcheck.timing.workloads.overlap import MEMORY_PART
from buildcheck.timing.workloads.process import Refused
from buildcheck.timing.workloads.runs import Runs
from buildcheck.timing.workloads.schedule import OPERATOR

LONG_BLOCK_SECONDS = 0.6
KERNEL_WORKER_BYTES = 500 << 20
KERNEL_BLOCK_SECONDS = 0.03  # starting a process costs far more


def _names(request: Request) -> Sequence[str]:
    if request.workload and request.kernels:
        raise TargetError("pick ranks by one thing; give --kernels or a workload, not both")
    if isinstance(request.workload, Model) and request.workload.workers:
        raise TargetError("pick times one process; give --workers to `buildcheck diagnose`")
    names = timed_kernels(request)
    return names if request.kernels else kernels.deciding(names)


def _first_run(runs: Runs, today: MxnetSide) -> None:
    runs.get_ready([today])
    if failed := runs.known_failure(today):
        bad_model = isinstance(failed, Refused) and TargetError(failed.reason)
        raise bad_model or cannot_time_today(failed.failure)


def _at_once(today: MxnetSide, runs: Runs) -> int:
    """As many processes as surely fit. Nothing tells what a GPU or a loader's workers hold."""
    loaders = (loader for seen in runs.first_runs for loader in seen.loaders)
    if today.snapshot.state("cuda") == "on" or any(loader.workers for loader in loaders):
        return 2
    host = today.machine.host
    free = min(filter(None, [host.memory_available_bytes, host.memory_limit_bytes]), default=0)
    each = max((seen.peak_bytes for seen in runs.first_runs), default=0) or KERNEL_WORKER_BYTES
    return max(2, min(MOST_AT_ONCE, int(MEMORY_PART * free / each)))


def _blocks(runs: Runs) -> int:
    """One long block averages interruptions out by itself."""
    seconds = runs.schedule.pace * runs.schedule.batches if runs.schedule else 0
    return 1 if seconds >= LONG_BLOCK_SECONDS else BLOCKS


def _launches(
    request: Request,
    fitting: Sequence[OfficialWheel],
    lab: Lab,
    today: MxnetSide,
    left_out: list[str],
) -> list[tuple[OfficialWheel, Launch]]:
    """Every other wheel that fits, in the cache, and run by today's interpreter."""
    others = [w for w in fitting if w.requirement != today.snapshot.official_wheel]
    absent = [w for w in others if not lab.store.cached(PipWheel(w.name, w.version))]
    if not fitting:
        left_out.append("other wheels: none fits this machine")
    elif absent and request.offline:
        names = wording.listing((wheel.requirement for wheel in absent), 3)
        left_out.append(f"{names}: not in the cache, and --offline was given")
        others = [wheel for wheel in others if wheel not in absent]
    elif absent:
        warnings.warn(entrants.download_notice(absent), stacklevel=1)  # so it stays on the screen
    resolver, launches = Resolver(today.machine, lab.store, today.launch.originals_environ), []
    env = {name: value for name, value in request.env.items() if name != "MXNET_LIBRARY_PATH"}
    for wheel in others:
        try:
            launch = resolver.launch(PipWheel(wheel.name, wheel.version), today.launch.python, env)
        except NoSuchWheel:
            left_out.append(f"{wheel.requirement}: the package index lacks it")
            continue
        launch = dataclasses.replace(launch, device=request.device, workload=request.workload)
        launches.append((wheel, launch))
    return launches


def _crowded(race: Race, meter: NoiseMeter) -> list[Entry]:
    """Spinning threads that share their cores are slow by far more than the share."""
    cores = race.today.side.machine.host.usable_cores
    threads = {entry: min(entry.side.threads, cores) for entry in race.entries if entry.logs}
    short = {count for count in set(threads.values()) - {1} if not meter.left_room_for(count)}
    return [entry for entry, count in threads.items() if count in short]


def _caveats(request: Request, runs: Runs, race: Race) -> list[str]:
    found = []
    if race.cut_short:
        found.append("some wheels or settings: the budget was spent")
    if race.crowded:
        found.append("what more threads gain on an idle machine: other work shared the cores")
    if THREADS in race.today.build.knobs:
        found += thread_sweep.left_out(race.today.side.machine.host)
    if isinstance(request.workload, UsersCode):
        found.append("the script's own results, beyond that they hold no NaN; check your loss")
    if runs.schedule and runs.schedule.marker.startswith(OPERATOR) and not runs.schedule.whole:
        found.append("batches: none was found, and releases may differ in their operator calls")
    return found


def pick(request: Request, versions: str = "", progress: Progress = silent) -> Pick:
    """After Ctrl-C in the race, it gives the standings so far."""
    entrants.check_versions(versions)
    names = _names(request)
    with examining(request, progress) as examiner:
        lab, target, left_out = examiner.lab, examiner.target(), list[str]()
        if not (today := target.running):
            record = Failure("error", "it is a record, not a live build")
            raise cannot_time_today((target.live and target.snapshot.failure) or record)
        if today.launch.other:
            raise TargetError(
                f"the workload runs on {today.snapshot.title}, and pick knows only MXNet's wheels; "
                "compare two set-ups with `buildcheck diagnose --against`"
            )
        if wrong := vetting.miscomputed(today.snapshot):
            raise cannot_time_today(wrong)
        runs, fitting = lab.workload_runs, entrants.wheels_for(today.snapshot, versions)
        if request.workload:  # before the downloads, which a script that fails would waste
            _first_run(runs, today)
        launches = _launches(request, fitting, lab, today, left_out)
        resolver = Resolver(today.machine, lab.store)
        borrowed = resolver.dependencies(today.launch.python) if launches else {}

        def build(wheel: OfficialWheel | None, side: MxnetSide) -> Build:
            kept = request.keep_env | runs.own_variables
            tunable = not (side.launch.on_gpu or side.snapshot.failure)
            knobs = entrants.knobs(side.snapshot, kept) if tunable else {}
            if wheel is None:
                return Build(None, side, knobs)
            return Build(wheel.requirement, side, knobs, entrants.distance(wheel, today.snapshot))

        builds, vet = [build(None, today)], vetting.Vetter(today, runs)
        families = {name: kernels.KERNELS[name].family for name in names}
        track = Track(
            Entry(builds[0], {}),
            runs if request.workload else BuiltInKernels(),
            paired.Plan(families, margin=request.margin, block_seconds=KERNEL_BLOCK_SECONDS),
            _at_once(today, runs),
            request.budget,
            progress,
            _blocks(runs),
        )
        race, meter = Race(track, vet.finalist), lab.meter(today)
        described, noise, regressions = runs.describe([today]), None, list[Regression]()
        try:
            for done, (wheel, launch) in enumerate(launches):
                progress("Examining the wheels", done, len(launches))
                entry = race.entry(build(wheel, vetting.examine(launch, today)), {})
                entry.failure = vetting.import_failure(entry.side.snapshot)
                if not entry.failure:
                    builds.append(entry.build)
                    entry.failure = vet(entry)
            race.run(builds)
            regressions += releases.regressions(race, request)
            described, noise = runs.describe([today]), meter.describe()
            race.crowded, interrupted = _crowded(race, meter), False
        except KeyboardInterrupt:
            interrupted = True
            with contextlib.suppress(BuildcheckError):
                if described and described.protection == "copy":  # the agent lists what changed
                    today.machine.settle()
                described = runs.describe([today])

    verdict = "interrupted" if interrupted else results.verdict(race)
    if verdict == "keep" and left_out and race.entries == [race.today]:
        verdict = "inconclusive"  # every rival was left out
    confirmed = results.confirming_run(race)
    changed = confirmed if race.winner is not race.today else None
    more = [f"--versions {shlex.quote(versions)}"] if versions else []
    more += [f"--keep-env {shlex.quote(name)}" for name in sorted(request.keep_env)]
    document = Pick(
        format_version=1,
        buildcheck_version=__version__,
        verdict=verdict,
        best=changed or Choice(ratio=1.0, low=1.0, high=1.0),
        candidates=results.candidates(race, settled=verdict in ("change", "keep")),
        target=today.snapshot,
        margin=request.margin,
        fix=tuple(results.fix(race, borrowed)),
        hidden_gap=race.hidden_gap() if verdict == "inconclusive" else None,
        unconfirmed=None if changed else confirmed,
        releases=tuple(results.in_release_order(race)),
        regressions=tuple(regressions),
        kernels=tuple(track.plan.kernels),
        workload=described,
        noise=noise,
        budget_spent=race.cut_short or track.spent(RACING_PART),
        not_measured=(*left_out, *sorted(vet.doubts), *_caveats(request, runs, race)),
        command=shell.repeating("pick", request, more),
    )
    return secrets.scrubbed(document, examiner.environs)
