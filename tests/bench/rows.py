"""The benchmark's rows. Each docstring is the row's title."""
import json
import os
import shutil
import time
from functools import partial

import relays
from inspection import fairness, inspected
from relays import NAME, PORT, Relay, load
from rig import HOME, POSTERN, SCRATCH, SOURCE, WORKSPACE, write
from rig.processes import Process, run
from rig.services import GIT
from tracing import trace

BWRAP = "bwrap --unshare-all --ro-bind / / --dev /dev --proc /proc".split()
PROXIES = {"postern": relays.postern, "haproxy": relays.haproxy, "squid": relays.squid,
           "tinyproxy": relays.tinyproxy}
FALLBACK = ["--set", "sandbox.isolation=fallback"]
WITH_BROKER = ["env", "POSTERN_TEST_LANDLOCK_ABI=7"]
LAUNCHES_A_ROUND = 10
ONE_REQUEST = ["bash", "-c", f"exec 3<>/dev/tcp/{NAME}/{PORT}; echo -n e >&3; read -N1 <&3"]
SCAN_MEMORY = ".local/state/postern/*/*/scan"
SETTLING_SECONDS = 2  # the scan does not remember a folder that has only just changed
LONG_ROUNDS = 3  # at most, for rows whose samples take seconds
GB = 1e9
CHANGES = ".local/state/postern/changes"
TEN_FILES = [f"src/part0/unit{n}/file{n * 20}.js" for n in range(10)]


def _milliseconds(argv):
    argv = [shutil.which(argv[0]), *map(str, argv[1:])]
    silence = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in range(3)]
    environment = dict(os.environ)
    began = time.perf_counter()
    _, status = os.waitpid(os.posix_spawn(argv[0], argv, environment, file_actions=silence), 0)
    elapsed = time.perf_counter() - began
    assert status == 0, run(argv)
    return [elapsed * 1000]


def _launches(bench, commands, rounds):
    """Each command is a list of words, or a function that prepares one launch and returns them."""
    contestants = {name: lambda each=each: _milliseconds(each() if callable(each) else each)
                   for name, each in commands.items()}
    for warm_up in contestants.values():
        warm_up()
    return bench.report.compare(["ms"], contestants, rounds)[0]


def _srt(bench):
    settings = {"network": {"allowedDomains": [NAME], "deniedDomains": []},
                "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}}
    return [bench.srt, "--settings", write(SCRATCH / "srt.json", json.dumps(settings))]


def launch(bench):
    """Launch `true` in a git work tree, default policy"""
    run(["git", "init", "-q"]).ok()
    ms = _launches(bench, {
        "postern": [POSTERN, "run", "true"],
        "bwrap": [*BWRAP, "true"],
        "postern, fallback": [POSTERN, "run", *FALLBACK, "true"],
        "postern, one request": [POSTERN, "run", "--allow", f"{NAME}:{PORT}", *ONE_REQUEST],
    }, bench.rounds * LAUNCHES_A_ROUND)
    if bench.srt:
        _launches(bench, {"srt": [*_srt(bench), "true"]}, bench.rounds)
    bench.report.ratio("time", ms, "postern", "bwrap", most=1.5)


def workspace(bench):
    """Launch `true` among 50,000 files, 20,000 of them outside node_modules"""
    run(["git", "init", "-q"]).ok()
    for n in range(50_000):
        top = "src" if n < 20_000 else "node_modules"
        write(WORKSPACE / f"{top}/part{n // 400}/unit{n // 20}/file{n}.js")
    true = [POSTERN, "run", "true"]

    def having_forgotten():
        for memory in HOME.glob(SCAN_MEMORY):
            memory.unlink()
        return true

    time.sleep(SETTLING_SECONDS)
    ms = _launches(bench, {"postern": true, "postern, first scan": having_forgotten,
                           "bwrap": [*BWRAP, "true"]}, bench.rounds * LAUNCHES_A_ROUND)
    assert list(HOME.glob(SCAN_MEMORY)), "the scan's memory has moved"
    for name in ("postern", "postern, first scan"):
        bench.report.ratio("time", ms, name, "bwrap", most=4)


def _repository(files, content):
    """A committed project with nine tenths of its files in an ignored node_modules."""
    run(["git", "init", "-q"]).ok()
    write(".gitignore", "node_modules/\n")
    for n in range(files):
        top = "src" if n < files // 10 else "node_modules"
        write(WORKSPACE / f"{top}/part{n // 400}/unit{n // 20}/file{n}.js", content.format(n))
    for words in (["add", "."], ["commit", "-qm", "Start"], ["gc", "-q"]):
        run([*GIT, "-c", "gc.auto=0", *words]).ok()
    time.sleep(SETTLING_SECONDS)
    run(["git", "status"]).ok()


def drafts(bench):
    """Drafts and undo among 50,000 files of 1 kB, 45,000 of them in node_modules"""
    _repository(50_000, "// {}\n" + "let line;\n" * 100)
    copy, true = SCRATCH / "copy", [POSTERN, "run", "--draft", "true"]

    def after_removing(folders, argv):
        run(["rm", "-rf", *folders]).ok()
        return argv

    ms = _launches(bench, {
        "first draft": partial(after_removing, [HOME / CHANGES], true),
        "cp -a": partial(after_removing, [copy], ["cp", "-a", WORKSPACE, copy]),
    }, min(bench.rounds, 2 * LONG_ROUNDS + 1))
    bench.report.ratio("time", ms, "first draft", "cp -a", most=1)
    run([POSTERN, "run", "--draft", "sed", "-i", "5s/let/var/", *TEN_FILES]).ok()
    assert run([POSTERN, "diff", "--draft"]).ok().count("+var line;") == 10
    ms = _launches(bench, {
        "later launch": true,
        "diff": [POSTERN, "diff", "--draft"],
        "later --undoable": [POSTERN, "run", "--undoable", "true"],
        "git status": ["git", "status", "--ignored", "-uall"],
    }, bench.rounds)
    for name in ("later launch", "diff"):
        bench.report.ratio("time", ms, name, "git status", most=3)
    bench.report.ratio("time", ms, "later --undoable", "git status")


def large(bench):
    """Peak memory of drafts and undo among 500,000 empty files, once"""
    _repository(500_000, "")
    usage = SCRATCH / "usage"
    for name, words in {
        "first draft": ["run", "--draft", "sh", "-c", f"echo new | tee {' '.join(TEN_FILES)}"],
        "diff": ["diff"],
        "discard": ["discard", "--yes"],
        "--undoable rm -r node_modules": ["run", "--undoable", "rm", "-r", "node_modules"],
        "undo of that": ["undo", "--yes"],
    }.items():
        _milliseconds(["time", "-f", "%M", "-o", usage, POSTERN, *words])
        bench.report.judge(f"{name}, MB", [int(usage.read_text()) * 1024 / 1e6], most=100)


def bulk(bench):
    """8 tunnels, download"""
    def measure(configure):
        with Relay(configure, **({"splice": True} if configure is relays.haproxy else {})) as relay:
            before = relay.cpu_seconds()
            speed = float(run(load("bulk", 8, bench.seconds, relay.route)).ok()) / GB
            return speed, (relay.cpu_seconds() - before) / (speed * bench.seconds)

    speed, cpu = bench.report.compare(
        ["GB/s", "CPU s/GB"], {name: partial(measure, each) for name, each in PROXIES.items()},
        bench.rounds)
    bench.report.ratio("speed", speed, "postern", "haproxy", least=0.95)
    bench.report.ratio("CPU", cpu, "postern", "haproxy", most=1.1)


def inside(bench):
    """8 tunnels, download, from inside the sandbox"""
    script = shutil.copy(SOURCE / "tests/bench/inside.py", WORKSPACE)
    download = load("bulk", 8, bench.seconds)
    sandbox = [POSTERN, "run", "--allow", f"{NAME}:{PORT}"]
    commands = {
        "direct": [*download, *relays.DIRECT],
        "postern": [*sandbox, "python3", script, "proxy", NAME, PORT, *download],
        "postern, transparent": [*sandbox, "python3", script, "transparent", NAME, PORT, *download],
    }
    if bench.has_test_hooks:
        commands["postern, broker"] = [*WITH_BROKER, *commands["postern"]]
    if bench.srt:
        commands["srt"] = [*_srt(bench), "python3", script, "proxy", NAME, PORT, *download]
    speed, = bench.report.compare(
        ["GB/s"], {name: lambda argv=argv: [float(run(argv).ok()) / GB]
                   for name, argv in commands.items()}, bench.rounds)
    for name in list(commands)[1:]:
        bench.report.ratio("speed", speed, name, "direct", least=None if name == "srt" else 0.8)


def loopback(bench):
    """Connections to a server of the command's own, one at a time, each with a byte both ways"""
    client = " ".join(map(str, load("rate", 1, bench.seconds, ("127.0.0.1", PORT))))
    script = ["sh", "-c", f"load serve {PORT} & sleep 0.1; {client}; kill $!"]
    commands = {"outside": script, "postern": [POSTERN, "run", *script],
                "postern, fallback": [POSTERN, "run", *FALLBACK, *script]}
    if bench.has_test_hooks:
        commands["postern, broker"] = [*WITH_BROKER, *commands["postern"]]
    micros, = bench.report.compare(
        ["us"], {name: lambda argv=argv: [1e6 / float(run(argv).ok())]
                 for name, argv in commands.items()}, bench.rounds)
    for name in list(commands)[1:]:
        bench.report.ratio("time", micros, name, "outside")


def _tunnels_a_second(bench, configure, count=1, **options):
    with Relay(configure, count, **options) as relay:
        return float(run(load("rate", 32, bench.seconds, relay.route)).ok()), relay.start_seconds


def rate(bench):
    """New tunnels a second, by name, 32 at once"""
    contestants = {name: partial(_tunnels_a_second, bench, each) for name, each in PROXIES.items()}
    contestants["haproxy, one thread"] = partial(_tunnels_a_second, bench, relays.haproxy,
                                                 threads=1)
    contestants["postern, one worker"] = partial(_tunnels_a_second, bench, relays.postern,
                                                 more="[proxy]\nworkers = 1\n")
    speed, = bench.report.compare(["/s"], contestants, bench.rounds)
    bench.report.ratio("rate", speed, "postern", "haproxy", least=1.0)
    bench.report.ratio("rate", speed, "postern, one worker", "haproxy, one thread")


def rules(bench):
    """New tunnels a second with 100,000 rules, and the time from start to the first"""
    speed, start = bench.report.compare(["/s", "s"], {
        "postern": partial(_tunnels_a_second, bench, relays.postern, 100_000),
        "postern, one rule": partial(_tunnels_a_second, bench, relays.postern),
        "squid": partial(_tunnels_a_second, bench, relays.squid, 100_000),
    }, bench.rounds)
    bench.report.ratio("rate", speed, "postern", "postern, one rule", least=0.9)
    bench.report.ratio("rate", speed, "postern", "squid", least=2)
    bench.report.ratio("start", start, "postern", "squid", most=0.1)


def idle(bench):
    """5,000 idle tunnels: the relay's own memory and descriptors, for each"""
    count = 5000

    def measure(configure):
        with Relay(configure) as relay:
            memory, descriptors = relay.memory_bytes(), relay.descriptors()
            clients = Process(load("idle", count, 600, relay.route))
            try:
                clients.wait_output("holding")
                return ((relay.memory_bytes() - memory) / count / 1000,
                        round((relay.descriptors() - descriptors) / count, 2))
            finally:
                clients.discard()

    memory, descriptors = bench.report.compare(
        ["KB", "descriptors"], {name: partial(measure, each) for name, each in PROXIES.items()}, 1)
    bench.report.judge("postern, KB", memory["postern"], most=1)
    bench.report.judge("postern, descriptors", descriptors["postern"], most=2)


def _write_records(path, count):
    began = time.time() - 3600
    with write(path).open("w") as file:
        for n in range(count):
            stamp = time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(began + n * 3600 / count))
            host = f"host{n * 7919 % 997}.test"
            outcome = ('"event":"allowed"' if n % 2 else
                       f'"event":"refused","reason":"unlisted","hint":"allow = {host}"')
            file.write(f'{{"v":1,"time":"{stamp}","run":"{n // 5000:08x}",{outcome},'
                       f'"host":"{host}","port":443,"via":"connect","command":"pip",'
                       f'"workspace":"{WORKSPACE}"}}\n')


def log(bench):
    """Read 1,000,000 records: 997 hosts, half of the records refusals"""
    path, usage = HOME / ".local/state/postern/log.jsonl", SCRATCH / "usage"
    _write_records(path, 1_000_000)
    assert "host996.test" in run([POSTERN, "log"]).ok()

    def measure(*argv):
        elapsed, = _milliseconds(["time", "-f", "%M", "-o", usage, *argv])
        return elapsed / 1000, int(usage.read_text()) * 1024 / 1e6

    seconds, memory = bench.report.compare(["s", "MB"], {
        "postern log": partial(measure, POSTERN, "log"),
        "jq -r .host": partial(measure, "jq", "-r", ".host", path),
    }, min(bench.rounds, LONG_ROUNDS))
    bench.report.ratio("time", seconds, "postern log", "jq -r .host", most=1)
    bench.report.judge("postern, MB", memory["postern log"], most=50)


ROWS = {row.__name__: row
        for row in (launch, workspace, drafts, large, bulk, inside, loopback, rate, rules, idle,
                    log, inspected, fairness, trace)}
