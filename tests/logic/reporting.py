"""Results for the tests of reports, and ways to read what was written."""

import io
import zipfile

from msgspec.structs import replace

from buildcheck.facts import saved
from buildcheck.facts.saved_text import split_fix
from buildcheck.model.hotspots import GENERATED, PYTHON, SYSTEM, Hotspot
from buildcheck.render import terminal
from buildcheck.render.page import Page
from tests.support import SAMPLES

SUFFIXES = (".md", ".html", ".json", ".zip")
MEASURED = SAMPLES / "format-1-report/native-against-wheel.json"
HOSTILE = (
    "</pre></details></title><script>alert(1)</script><img src=x.png onerror=alert(1)> \"'> "
    "[a](b.html) ![a](b.png) **b** `c` ``` | \\| &lt; @someone #12 [red]x[/red] \x1b[2J \u202e"
    "\n# heading\n\n```\n<b>"
)


def measured():
    return saved.load(MEASURED)


def spot(library, function, ours, theirs, kernel="resnet-inference", **more):
    seconds = {"target_seconds": ours / 1000, "reference_seconds": theirs / 1000}
    return Hotspot(kernel=kernel, library=library, function=function, share=0.1, **seconds, **more)


def sampled():
    """The measured result, with made-up hot spots of every kind."""
    hotspots = (
        spot("libmxnet.so", "BatchNormForward", 41, 12, vector_bits=0, reference_vector_bits=128),
        spot("libmxnet.so", None, 30, 8, operator="Pooling"),
        spot("libmxnet.so", "im2col_cpu", 19, 9, unoptimised=True),
        spot("libgomp.so.1", "gomp_barrier_wait_end", 8, 1, waiting=True),
        spot(SYSTEM, None, 6, 1),
        spot(GENERATED, None, 5, 2),
        spot(PYTHON, "train.py:12", 3, 1),
        spot("libmxnet.so", None, 2, 1, kernel="softmax"),
    )
    return replace(measured(), hotspots=hotspots)


def text_of(data):
    """All that a report holds, that of an archive's members included."""
    if not zipfile.is_zipfile(io.BytesIO(data)):
        return data.decode()
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return "".join(archive.read(name).decode() for name in archive.namelist())


def on_screen(result, verbose=False, show=terminal.show_diagnosis, width=100):
    screen = io.StringIO()
    show(Page(screen, width=width), result, verbose)
    return screen.getvalue()


def fixing(*lines):
    """The two fields that hold a fix, as they are once a saved one is loaded."""
    return {"fix": lines, "remedies": tuple(map(split_fix, lines))}
