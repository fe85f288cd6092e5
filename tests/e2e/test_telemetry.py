"""OTLP logs, /metrics and /healthz."""
import base64
import json
import re
import threading
import time

import pytest

from rig import machine, wait_for
from rig.postern import Watched, read_head

COLLECTOR = "http://otel.test:8080"
MANUAL = (machine.CHECKOUT / "man/postern-log.5").read_text()


class Collector:
    """Answers with each of `replies` in turn, and then accepts everything."""

    def __init__(self, host):
        self.host, self.replies, self.accepted = host, [], []
        host.route("/", self._answer)

    def _answer(self, exchange):
        request = json.loads(exchange.body)
        if request["resourceLogs"] and self.replies:
            return self.replies.pop(0)(exchange)
        self.accepted += request["resourceLogs"]
        exchange.reply("{}", 200, {"Content-Type": "application/json"})

    def records(self):
        return [record for each in self.accepted for record in each["scopeLogs"][0]["logRecords"]]

    def hosts(self):
        return [attributes(each)["server.address"] for each in self.records()]


def attributes(holder):
    return {each["key"]: next(iter(each["value"].values())) for each in holder["attributes"]}


@pytest.fixture
def collector(host):
    return Collector(host)


def faster(times):
    return {"POSTERN_TEST_TELEMETRY_SPEEDUP": str(times)}


@pytest.fixture
def never(cleanup):
    """A reply that does not come."""
    release = threading.Event()
    cleanup.callback(release.set)
    return lambda _: release.wait()


def sending_to(url):
    return "--set", f"telemetry.otlp={url}"


def test_a_short_run_flushes_its_records(postern, host, collector, log, workspace):
    result = postern.sh("curl -s 'http://no.test/private?token=1'", *sending_to(COLLECTOR))
    assert "telemetry" not in result.stderr
    [record] = collector.records()
    assert attributes(record) == {
        "postern.event": "refused", "server.address": "no.test", "server.port": "80",
        "postern.via": "http", "postern.reason": "unlisted", "postern.hint": "allow = no.test",
        "postern.run": log.records()[0]["run"], "postern.command": "sh", "postern.count": "1",
        "postern.workspace": str(workspace), "http.request.method": "GET",
        "postern.program": "curl"}
    assert abs(int(record["timeUnixNano"]) / 1e9 - time.time()) < 600
    assert (record["severityNumber"], record["severityText"]) == (13, "WARN")
    assert attributes(collector.accepted[0]["resource"])["service.name"] == "postern"
    for request in host.requests:
        assert (request.path, request.headers["Content-Type"]) == ("/v1/logs", "application/json")
        assert b"private" not in request.body and b"token" not in request.body


@pytest.mark.tls
def test_the_standard_variables_and_https(postern, host, collector):
    proxy = postern.proxy(env={
        "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT": "https://ada:pw@otel.test/ingest",
        "OTEL_EXPORTER_OTLP_HEADERS": "x-key=a%20b,Content-Length=1",
        "OTEL_SERVICE_NAME": "egress", "OTEL_RESOURCE_ATTRIBUTES": "team=blue"})
    assert proxy.status("no.test:443") == 403
    wait_for(collector.records, "a batch")
    request = host.requests[-1]
    assert (request.path, request.headers["x-key"]) == ("/ingest", "a b")
    assert request.headers["Authorization"] == "Basic " + base64.b64encode(b"ada:pw").decode()
    resource = attributes(collector.accepted[0]["resource"])
    assert (resource["service.name"], resource["team"]) == ("egress", "blue")


@pytest.mark.parametrize("url, cause", [
    ("http://otel.test:9", "refused"),
    ("http://otel.test:80/status", "status 404"), ("http://otel.test:25", "not HTTP")])
def test_a_bad_endpoint_gets_one_warning_and_stops_nothing(postern, host, url, cause):
    host.route("/status", lambda exchange: exchange.reply("", 404))
    result = postern.sh("curl -so /dev/null http://no.test/; exit 7", *sending_to(url))
    [warning] = [each for each in result.stderr.splitlines() if "telemetry" in each]
    assert result.returncode == 7 and url.split("/status")[0] in warning and cause in warning
    assert "/status" not in warning  # a path may hold a token


@pytest.mark.parametrize("exporters, posts", [
    ("console", False), ("none", False), ("logging,console", False), ("console, OTLP", True),
    ("", True)])
def test_the_variables_apply_only_if_otlp_is_among_the_exporters(postern, host, collector,
                                                                 exporters, posts):
    postern.sh("curl -s http://refused.test/", env={
        "OTEL_LOGS_EXPORTER": exporters, "OTEL_EXPORTER_OTLP_ENDPOINT": "http://otel.test"})
    assert bool(host.requests) == posts


def test_the_probe_is_given_two_seconds(postern):
    start = time.monotonic()
    result = postern.run(*sending_to("http://dead.test:80"), "true", env=faster(4))
    assert 0.49 < time.monotonic() - start < 6
    assert result.returncode == 0 and result.stderr.count("no answer within 2 s") == 1


def test_a_collector_that_hangs_holds_up_the_end_for_two_seconds(postern, collector, never):
    collector.replies = [never]
    proxy = postern.proxy(*sending_to(COLLECTOR), env={"OTEL_EXPORTER_OTLP_TIMEOUT": "600000"})
    assert proxy.status("no.test:443") == 403
    start = time.monotonic()
    proxy.process.stop()
    assert 1.99 < time.monotonic() - start < 8
    assert "did not take the last records in time" in proxy.process.err


def test_a_batch_waits_a_second_and_its_request_ten(postern, collector, never):
    collector.replies = [never]
    proxy = postern.proxy(*sending_to(COLLECTOR), env=faster(10))
    start = time.monotonic()
    assert proxy.status("no.test:443") == 403
    wait_for(lambda: not collector.replies, "a batch")
    assert time.monotonic() - start > 0.09
    wait_for(collector.records, "the batch again")
    assert 0.09 + 0.99 + 0.07 < time.monotonic() - start < 8


def test_the_wait_before_another_try_doubles_up_to_thirty_seconds(postern, collector):
    arrivals = []
    collector.replies = 9 * [
        lambda exchange: (arrivals.append(time.monotonic()), exchange.reply("", 503))]
    proxy = postern.proxy(*sending_to(COLLECTOR),
                          env={"OTEL_EXPORTER_OTLP_TIMEOUT": "600000", **faster(100)})
    assert proxy.status("no.test:443") == 403
    wait_for(collector.records, "the last try")
    waits = [100 * (later - earlier) for earlier, later in zip(arrivals, arrivals[1:])]
    # Up to a quarter of each is taken off at random.
    assert all(wait > 0.75 * full - 1 for wait, full in zip(waits, [1, 2, 4, 8, 16, 30, 30, 30]))
    assert min(waits[6:]) < 0.75 * 64


def test_the_collector_is_reached_through_the_upstream(postern, collector, scratch):
    upstream = postern.proxy("--allow", "otel.test:8080", "--log", scratch / "upstream")
    proxy = postern.proxy(*sending_to(COLLECTOR), "--set", f"network.upstream={upstream.url}")
    assert proxy.status("no.test:443") == 403
    proxy.process.stop()
    upstream.process.stop()
    assert collector.hosts() == ["no.test"]
    assert '"host":"otel.test"' in (scratch / "upstream").read_text()


def test_doctor_makes_the_same_probe(postern, collector):
    postern.config("[telemetry]\notlp = http://otel.test:9\n")
    assert "cannot send telemetry to http://otel.test:9" in postern("doctor").stdout
    postern.config(f"[telemetry]\notlp = {COLLECTOR}\n")
    assert "cannot send" not in postern("doctor").stdout and collector.host.requests


def test_a_busy_collector_is_tried_again(postern, collector):
    collector.replies = [lambda exchange: exchange.reply("", 503, {"Retry-After": 1})]
    watched = Watched(postern, *sending_to(COLLECTOR), env=faster(4))
    assert watched.proxy.status("no.test:443") == 403
    watched.wait("telemetry_sent_total", 1)
    assert collector.hosts() == ["no.test"] and not collector.replies


@pytest.mark.parametrize("status, body", [
    (400, "{}"), (200, '{"partialSuccess": {"rejectedLogRecords": "1"}}')])
def test_rejected_records_are_counted_and_not_sent_again(postern, collector, status, body):
    collector.replies = [lambda exchange: exchange.reply(body, status)]
    watched = Watched(postern, *sending_to(COLLECTOR))
    assert watched.proxy.status("one.test:443") == 403
    watched.wait("telemetry_dropped_total", 1)
    assert watched.proxy.status("two.test:443") == 403
    watched.proxy.process.stop()
    assert collector.hosts() == ["two.test"]


def test_a_stalled_collector_fills_a_bounded_queue(postern, collector, cleanup):
    release = threading.Event()
    cleanup.callback(release.set)
    collector.replies = [lambda exchange: (release.wait(), exchange.reply("", 503))]
    watched = Watched(postern, "--quiet", *sending_to(COLLECTOR),
                      env={"OTEL_EXPORTER_OTLP_TIMEOUT": "120000"})
    suffix = ".".join(["x" * 60] * 3)

    def refuse(numbers):
        for each in numbers:
            with watched.proxy.connect() as connection:
                connection.sendall(f"CONNECT h{each}.{suffix}.test:443 HTTP/1.1\r\n\r\n".encode())
                assert connection.recv(4096).startswith(b"HTTP/1.1 403")

    refuse(range(2800))
    assert watched.value("telemetry_dropped_total") == 0
    refuse(range(2800, 3800))
    dropped = watched.value("telemetry_dropped_total")
    assert dropped > 0
    release.set()
    watched.wait("telemetry_sent_total", 3800 - dropped)
    assert len(set(collector.hosts())) == 3800 - dropped
    assert max(len(each["scopeLogs"][0]["logRecords"]) for each in collector.accepted) == 512


def test_metrics_pass_promtool_and_name_no_host(postern):
    watched = Watched(postern, "--allow", "a.test", "--deny", "bad.test")
    for target in "a.test:443", "no.test:443", "no.test:443", "bad.test:443":
        watched.proxy.status(target)
    watched.wait('requests_total{event="allowed"}', 1)
    assert watched.value('refusals_total{reason="unlisted"}') == 2
    assert watched.value('requests_total{event="refused"}') == 3
    page = watched.get("/metrics")
    assert ".test" not in page
    postern.outside("promtool", "check", "metrics", input=page).ok()


def test_health_fails_while_draining(postern):
    watched = Watched(postern, "--allow", "a.test:7")
    assert watched.get("/healthz", "-f") == "ok\n"
    watched.proxy.tunnel("a.test:7")
    watched.proxy.process.terminate()
    wait_for(lambda: watched.get("/healthz", "-w", "%{http_code}") == "draining\n503", "draining")


@pytest.mark.parametrize("request_, status", [
    ("GET /other HTTP/1.1\r\n\r\n", 404), ("POST /metrics HTTP/1.1\r\n\r\n", 405),
    ("\x16\x03\x01\r\n\r\n", 400), ("GET / HTTP/1.1\r\nX: " + "x" * 33000, 431)],
    ids=lambda value: str(value)[:4])
def test_other_requests_are_turned_down(postern, request_, status):
    with Watched(postern).connect() as connection:
        connection.sendall(request_.encode())
        assert read_head(connection).startswith(f"HTTP/1.1 {status} ")


def test_idle_visitors_give_way_to_a_health_check(postern, cleanup):
    watched = Watched(postern)
    idle = [cleanup.enter_context(watched.connect()) for _ in range(32)]
    for each in idle[-1], idle[0]:
        each.sendall(b"GET /healthz HTTP/1.1\r\n\r\n")
        assert " 200 " in read_head(each)
    idle = [cleanup.enter_context(watched.connect()) for _ in range(32)]
    assert watched.get("/healthz") == "ok\n"
    idle[0].settimeout(2)
    assert idle[0].recv(1) == b""
    idle[1].sendall(b"GET /healthz HTTP/1.1\r\n\r\n")
    assert " 200 " in read_head(idle[1])


def test_a_silent_visitor_is_dropped_after_five_seconds(postern):
    watched = Watched(postern, env={"POSTERN_TEST_PROXY_SPEEDUP": "10"})
    start = time.monotonic()
    with watched.connect() as connection:
        assert connection.recv(1) == b""
    assert 0.49 < time.monotonic() - start < 4.9


def test_the_manual_lists_every_metric(postern):
    served = re.findall(r"(?m)^# TYPE postern_(\w+)", Watched(postern).get("/metrics"))
    assert sorted(served) == sorted(re.findall(r"(?m)^\.It ([a-z_]+) Ta", MANUAL))
