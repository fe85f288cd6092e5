"""The benchmark's rows for inspected traffic. Each docstring is the row's title."""
import base64
import contextlib
import os
import random
import statistics
from functools import partial

import relays
from relays import Relay, load
from rig import SCRATCH, wait_for, write
from rig.processes import Process, run

NAME = "files.test"
OPAQUE = f"allow = {NAME}\n"
INSPECTED = f"{OPAQUE}[inspect {NAME}]\nallow = GET /**\n"
ROUNDS = 7  # at most, as each sample takes a second or more
MIB = 1 << 20


def _serve_text(bench):
    """/text/N is N MiB of base64, in which the scrubber meets many a near miss."""
    block = base64.b64encode(random.Random(1).randbytes(MIB // 4 * 3))

    def text(handler):
        count = int(handler.path.rsplit("/", 1)[1])
        handler.begin(200, {"Content-Length": count * MIB})
        for _ in range(count):
            handler.wfile.write(block)

    bench.host.route("/text/", text)


def _with_secret():
    token = write(SCRATCH / "token", "sk-ant-api03-" + "Zq8xW3" * 15, 0o600)
    return f"{OPAQUE}[secret TOKEN]\nhosts = {NAME}\nfrom = file {token}\n"


def _curl(relay, mebibytes, *options):
    return ["curl", "-kfsSo", os.devnull, "--proxy", relay.url, *options,
            f"https://{NAME}/text/{mebibytes}"]


def inspected(bench):
    """One HTTPS download of 128 MiB by curl"""
    def measure(configure, protocol, **options):
        with Relay(configure, **options) as relay:
            run(_curl(relay, 1, protocol)).ok()
            before = relay.cpu_seconds()
            speed = float(run(_curl(relay, 128, protocol, "-w", "%{speed_download}")).ok())
            return speed / 1e6, (relay.cpu_seconds() - before) / (128 * MIB / 1e9)

    _serve_text(bench)
    speed, _ = bench.report.compare(["MB/s", "CPU s/GB"], {
        "postern": partial(measure, relays.postern, "--http1.1", more=INSPECTED),
        "postern, with a secret": partial(measure, relays.postern, "--http1.1",
                                          more=_with_secret()),
        "postern, HTTP/2": partial(measure, relays.postern, "--http2", more=INSPECTED),
        "mitmproxy": partial(measure, relays.mitmproxy, "--http1.1"),
        "postern, opaque": partial(measure, relays.postern, "--http1.1", more=OPAQUE),
    }, min(bench.rounds, ROUNDS))
    for name in list(speed)[:3]:
        bench.report.ratio("speed", speed, name, "mitmproxy", least=0.7)


def fairness(bench):
    """Beside inspected downloads: 40 new tunnels' first bytes, and then one opaque download"""
    def measure(downloads, more=""):
        with (Relay(relays.postern, more=INSPECTED + more) as relay,
              contextlib.ExitStack() as running):
            bench.host.site.requests.clear()
            clients = [Process(_curl(relay, 100_000)) for _ in range(downloads)]
            for client in clients:
                running.callback(client.discard)
            wait_for(lambda: len(bench.host.requests) == downloads, "every download to begin")
            waits = [float(ms) for ms in run(load("wait", 40, 0.01, relay.route)).ok().split()]
            speed = float(run(load("bulk", 1, bench.seconds, relay.route)).ok()) / 1e6
            assert all(client.poll() is None for client in clients), "a download ended"
            return statistics.median(waits), max(waits), speed

    _serve_text(bench)
    median, _, _ = bench.report.compare(["ms", "ms at worst", "MB/s"], {
        **{f"beside {count}": partial(measure, count) for count in (0, 8, 16, 32)},
        "beside 16, one worker": partial(measure, 16, "[proxy]\nworkers = 1\n"),
    }, min(bench.rounds, ROUNDS))
    bench.report.judge("beside 16, ms", median["beside 16"], most=25)
