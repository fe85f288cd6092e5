"""The row that measures run --trace. Its docstring is its title."""
import time
from functools import partial

from rig import POSTERN, SOURCE, WORKSPACE, write
from rig.processes import run


def trace(bench):
    """What run --trace costs: reading 5,000 small files, and compiling one"""
    for n in range(5000):
        write(WORKSPACE / f"src/unit{n // 50}/file{n}.js", "let line;\n")

    def measure(*argv):
        began = time.perf_counter()
        run([POSTERN, "run", *argv]).ok()
        return [(time.perf_counter() - began) * 1000]

    write("load.c", (SOURCE / "tests/bench/load.c").read_text())
    for name, argv in {"grep -r": ["grep", "-rc", "line", "src"],
                       "cc": ["cc", "-D_GNU_SOURCE", "-c", "load.c"]}.items():
        ms, = bench.report.compare(["ms"], {
            name: partial(measure, *argv), f"{name}, traced": partial(measure, "--trace", *argv),
        }, bench.rounds)
        bench.report.ratio("time", ms, f"{name}, traced", name)
