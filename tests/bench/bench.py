"""Measures postern beside its peers, as an ordinary user in the test network. See `make bench`.

Each figure is a median of interleaved rounds, with its range, and each ratio the median of the
ratios within a round. Home, the workspace and the logs are on tmpfs.
Where the kernel needs no broker, the rows with one need a build with --enable-test-hooks.
srt takes part if it is on PATH or in build/srt:
    npm install --prefix build/srt @anthropic-ai/sandbox-runtime    (it needs socat and ripgrep)
"""
import argparse
import contextlib
import os
import platform
import re
import shutil
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e"))

import relays  # noqa: E402
from report import Report  # noqa: E402
from rig import POSTERN, SOURCE, machine, write  # noqa: E402
from rig.host import enter_network  # noqa: E402
from rows import ROWS  # noqa: E402


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="rows:\n" + "\n".join(f"  {name:<11}{row.__doc__}" for name, row in ROWS.items()))
    parser.add_argument("rows", nargs="*", metavar="ROW", help="default: all")
    parser.add_argument("--build", type=Path, required=True, help="the build folder")
    parser.add_argument("--rounds", type=int, default=21, help="default: 21")
    parser.add_argument("--seconds", type=float, default=0.5, help="of each load; default: 0.5")
    bench = parser.parse_args()
    if unknown := [name for name in bench.rows if name not in ROWS]:
        parser.error(f"no row is called {unknown[0]}; choose from {', '.join(ROWS)}")
    return bench


def enter(build):
    load = (build / "tests/bench/load").read_bytes()
    machine.enter_suite()
    host = enter_network(build / "postern")
    write(POSTERN.with_name("load"), load, 0o755)
    # Closed connections would soon hold every port. The setting belongs to these two namespaces.
    for place in (contextlib.nullcontext(), host.inside()):
        with place:
            Path("/proc/sys/net/ipv4/tcp_max_tw_buckets").write_text("0")
    host.start("load", "serve", relays.PORT, port=relays.PORT)
    return host


def main():
    bench = parse_arguments()
    bench.report = Report(sys.stdout)
    search = f"{SOURCE}/build/srt/node_modules/.bin:{os.environ['PATH']}"
    # The rig prints each command that it runs.
    sys.stdout = open(os.devnull, "w")
    bench.host = enter(bench.build.resolve())
    bench.has_test_hooks = b"POSTERN_TEST_LANDLOCK_ABI" in POSTERN.read_bytes()
    bench.srt = shutil.which("srt", path=search)
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    bench.report.say(f"{os.cpu_count()} x {processor[1] if processor else platform.machine()}, "
                     f"Linux {platform.release()}{'' if bench.srt else '; srt is not installed'}")
    for name in bench.rows or ROWS:
        bench.report.say(f"\n{name}: {ROWS[name].__doc__}")
        machine.reset()
        ROWS[name](bench)


if __name__ == "__main__":
    main()
