"""Rules of the source tree that no linter checks."""

import configparser
import subprocess
import sys

import pytest

from tests.support import ROOT, need_python

pytestmark = pytest.mark.quick
PROBES = sorted((ROOT / "probes").rglob("*.py"))
PROBE_PACKAGES = {"core", "entry", "kernels", "mx", "native", "scripts"}


def test_setup_cfg_lists_every_package():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    found = set()
    for line in setup["options"]["package_dir"].strip().splitlines():
        package, folder = line.split(" = ")
        for module in (ROOT / folder).rglob("*.py"):
            found.add(".".join([package, *module.parent.relative_to(ROOT / folder).parts]))
    assert set(setup["options"]["packages"].split()) == found


def test_setup_cfg_ships_every_data_file():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    shipped = set()
    for package, patterns in setup["options.package_data"].items():
        for pattern in patterns.split(", "):
            shipped.update((ROOT / package.replace(".", "/")).glob(pattern))
    files = (ROOT / "buildcheck").rglob("*")
    data = {path for path in files if path.suffix in (".css", ".html", ".json", ".toml")}
    assert data - shipped == set()


def test_every_probe_is_valid_python_2():
    assert {path.parent.name for path in PROBES if path.stem != "__init__"} >= PROBE_PACKAGES
    script = "import sys\nfor path in sys.argv[1:]: compile(open(path).read(), path, 'exec')"
    done = subprocess.run([need_python("2.7"), "-c", script, *PROBES])
    assert done.returncode == 0


def test_the_probes_subpackages_run_no_code():
    """buildcheck imports some probes itself, and must never import MXNet by way of them."""
    for folder in {path.parent for path in PROBES} - {ROOT / "probes"}:
        assert (folder / "__init__.py").read_text() == "", folder


def test_importing_buildcheck_loads_only_its_errors_and_its_version():
    script = "import sys, buildcheck; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    ours = {name for name in loaded if name.startswith("buildcheck.")}
    assert ours == {"buildcheck.errors", "buildcheck.version"}
