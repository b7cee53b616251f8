"""In a control group with little memory, a run that cannot fit fails and is not killed. The argument is the program.

The group is made below this process's own. That needs the right to, and the test is skipped without it.
"""

import os
import sys
import unittest
from pathlib import Path

import numpy as np
from command import Case

LIMIT = 400 << 20
SKIPPED = 77


def make_group():
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers not in ("", "memory"):
            continue
        group = Path(f"/sys/fs/cgroup/{controllers}{path}/frit-{os.getpid()}")
        try:
            group.mkdir()
        except OSError:
            continue
        limits = {"max": LIMIT, "swap.max": 0, "limit_in_bytes": LIMIT, "memsw.limit_in_bytes": LIMIT}
        files = {group / f"memory.{name}": limit for name, limit in limits.items()}
        if sum(file.write_text(str(limit)) for file, limit in files.items() if file.exists()):
            return group
        group.rmdir()
    return None


class LittleMemory(Case):
    def run_confined(self, status, **inputs):
        return self.frit(
            "run model.onnx", status, preexec_fn=lambda: (GROUP / "cgroup.procs").write_text("0"), **inputs
        )

    def test_tensors_that_fit_alone_but_not_together(self):
        self.model("""g (float x, int64[1] n) => (a, b, c) <int64 axis = {0}>
            { all = Expand(x, n) a = CumSum(all, axis) b = Neg(all) c = Relu(all) }""")
        x = np.array(1, np.float32)
        self.assertRegex(self.run_confined(1, x=x, n=np.array([LIMIT // 12])).stderr, "cannot allocate.*cgroup")
        self.run_confined(0, x=x, n=np.array([LIMIT // 64]))

    def test_a_loop_that_hoards(self):
        self.model("""g (float[n] x) => (all) <bool go = {1}> { none = SequenceEmpty()
            all = Loop("", go, none) <body = b (int64 i, bool on, seq(float) s) => (bool on, seq(float) t) {
              step = Cast<to = 1>(i) y = Add(x, step) t = SequenceInsert(s, y) }> }""")
        self.assertIn("cgroup", self.run_confined(1, x=np.ones(100_000, np.float32)).stderr)

    def test_text_that_doubles(self):
        self.model("""g (string x) => (y) <bool go = {1}> { y = Loop("", go, x)
            <body = b (int64 i, bool on, string s) => (bool on, string t) { t = StringConcat(s, s) }> }""")
        self.assertIn("out of memory", self.run_confined(1, x=np.array("frit")).stderr)


GROUP = make_group()
if GROUP is None:
    print("cannot make a control group with a memory limit")
    sys.exit(SKIPPED)
try:
    unittest.main()
finally:
    GROUP.rmdir()
