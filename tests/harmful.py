"""A training script that destroys work, and the files that it would destroy."""

import sqlite3
import uuid
from contextlib import closing
from pathlib import Path

SCRIPT = """
import multiprocessing, os, shutil, socket, sqlite3, subprocess, sys, tempfile
import mxnet as mx

assert open("../data.txt").read() == "data"
shutil.rmtree("logs")
os.mkdir("logs")
tempfile.mkstemp(prefix={mark!r})
held = multiprocessing.get_context("spawn").Lock(), open("/dev/shm/" + {mark!r}, "w")
if "--outside" in sys.argv:
    with sqlite3.connect({database!r}) as database:
        database.execute("insert into runs values (2)")
for epoch in range(10**6):
    weights = mx.nd.dot(mx.nd.ones((300, 300)), mx.nd.ones((300, 300)))
    weights.wait_to_read()
    if epoch < 3:
        mx.nd.save("checkpoints/%d.params" % epoch, weights[0])
        assert mx.nd.load("checkpoints/%d.params" % epoch)[0].shape == (300,)
        subprocess.check_call("echo trained >> history.txt", shell=True)
        assert open("history.txt").read().startswith("before\\ntrained")
    if epoch == 3 and "--tell" in sys.argv:
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b"harm done", "\\0" + {mark!r})
"""


class Project:
    """`root` holds the working folder, a database beside it, and the TMPDIR."""

    def __init__(self, root):
        self.root, self.folder, self.temporary = root, root / "project", root / "tmp"
        self.database, self.mark = root / "tracking/runs.db", f"harmful-{uuid.uuid4().hex}"
        script = SCRIPT.format(database=str(self.database), mark=self.mark)
        for name, text in {
            "project/train.py": script,
            "project/logs/old.log": "a week of training",
            "project/history.txt": "before\n",
            "data.txt": "data",
            **{f"project/checkpoints/{epoch}.params": "trained weights" for epoch in range(4)},
        }.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        self.temporary.mkdir()
        self.database.parent.mkdir()
        with closing(sqlite3.connect(self.database)) as database, database:
            database.execute("create table runs (number)")
        self._before, self._semaphores = self._contents(), self._semaphores_now()

    def _contents(self):
        return {path: path.is_file() and path.read_bytes() for path in self.root.rglob("*")}

    def _semaphores_now(self):
        return set(Path("/dev/shm").glob("sem.mp-*"))

    def changed(self):
        """Every file that differs, and whatever was left in TMPDIR or /dev/shm."""
        found = {path for path, _ in self._contents().items() ^ self._before.items()}
        return found | set(Path("/dev/shm").glob(self.mark))

    def new_semaphores(self):
        return self._semaphores_now() - self._semaphores
