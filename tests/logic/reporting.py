"""Results for the tests of reports, and ways to read what was written."""

import io
import zipfile

from buildcheck.facts import saved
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


def text_of(data):
    """All that a report holds, that of an archive's members included."""
    if not zipfile.is_zipfile(io.BytesIO(data)):
        return data.decode()
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return "".join(archive.read(name).decode() for name in archive.namelist())


def on_screen(result, verbose=False, show=terminal.show_diagnosis):
    screen = io.StringIO()
    show(Page(screen, width=100), result, verbose)
    return screen.getvalue()
