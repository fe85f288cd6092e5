"""HTTP/2 on inspected hosts, with real clients and hosts of either version."""
import json
import os

import pytest

from rig import http2, write

pytestmark = pytest.mark.tls

VALUE = "ghp_R3alValueOfTheToken0123456789abcdef"
CONFIG = """
[network]
allow = .test:*
[secret TOKEN]
hosts = api.test:*
[inspect api.test]
deny = * /private/** /test.Echo/Private
"""
NODE_HOST = """
const [key, cert] = process.argv.slice(1).map(path => require("fs").readFileSync(path));
require("http2").createSecureServer({key, cert}).on("stream", (stream, head) => {
    stream.respond({":status": 200}, {waitForTrailers: true});
    stream.on("wantTrailers", () => stream.sendTrailers({seen: head.authorization}));
    console.log("got " + head.authorization);
    stream.pipe(stream);
}).listen(9443);
"""
NODE_CLIENT = """
const session = require("http2").connect("https://api.test:9443");
const call = number => new Promise((resolve, reject) => {
    const stream = session.request({":method": "POST", authorization: process.env.TOKEN});
    let size = 0, seen;
    stream.on("data", data => size += data.length).on("trailers", all => seen = all.seen);
    stream.on("error", reject).on("end", () => resolve(
        size == number * 1000 && seen == process.env.TOKEN));
    stream.end(Buffer.alloc(number * 1000));
});
Promise.all([...Array(150).keys()].map(call)).then(all => {
    console.log(all.filter(each => each).length);
    session.close();
});
"""
GRPC_HOST = """
import concurrent.futures, grpc, sys
def whoami(request, context):
    token = dict(context.invocation_metadata())["authorization"]
    print("got", token, flush=True)
    context.set_trailing_metadata([("seen", token), ("seen-bin", token.encode())])
    return token.encode() * 100
def missing(request, context):
    context.abort(grpc.StatusCode.NOT_FOUND, "no such thing")
def wait(request, context):
    context.add_callback(lambda: print("cancelled", flush=True))
    yield b"first"
    concurrent.futures.wait([concurrent.futures.Future()], 30)
server = grpc.server(concurrent.futures.ThreadPoolExecutor(4), compression=grpc.Compression.Gzip
                     if "gzip" in sys.argv else None)
server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("test.Echo", {
    "Whoami": grpc.unary_unary_rpc_method_handler(whoami),
    "Private": grpc.unary_unary_rpc_method_handler(whoami),
    "Missing": grpc.unary_unary_rpc_method_handler(missing),
    "Wait": grpc.unary_stream_rpc_method_handler(wait),
    "Chat": grpc.stream_stream_rpc_method_handler(lambda requests, context: requests)})])
pair = [open(path, "rb").read() for path in sys.argv[1:3]]
server.add_secure_port("[::]:9443", grpc.ssl_server_credentials([pair]))
server.add_insecure_port("[::]:9080")
server.start()
server.wait_for_termination()
"""
GRPC_CLIENT = """
import grpc, os, queue
token = os.environ["TOKEN"]
channel = grpc.secure_channel("api.test:9443", grpc.ssl_channel_credentials())
def call(name, channel=channel):
    try:
        return channel.unary_unary("/test.Echo/" + name).with_call(
            b"", 20, [("authorization", token)])
    except grpc.RpcError as error:
        return error.code().name, error.details()
"""


@pytest.fixture(autouse=True)
def secret(postern):
    postern.config(CONFIG)
    postern.env["TOKEN"] = VALUE


@pytest.fixture
def start_grpc(host, scratch):
    identity = host.ca.issue(scratch, "api.test")
    return lambda *more: host.start("/usr/bin/python3", "-c", GRPC_HOST, identity.key,
                                    identity.certificate, *more, port=9080)


@pytest.mark.parametrize("host_version", ["1.1", "2"])
@pytest.mark.parametrize("version", ["1.1", "2"])
def test_either_side_may_speak_either_version(postern, host, log, workspace, version,
                                              host_version):
    site = http2.Site(host) if host_version == "2" else host
    url = f"https://api.test:{site.port if host_version == '2' else 443}"
    write(workspace / "upload", os.urandom(700_000))
    curl = f'curl -sS --http{version} -H "Authorization: $TOKEN" {url}'
    lines = postern.sh(f"""set -e; echo $TOKEN
        {curl}/headers -b 'a=1; b=2' -w '\\n%{{http_version}}\\n'
        {curl}/echo --data-binary @upload | cmp - upload
        {curl}/echo -T - <upload | cmp - upload
        {curl}/bytes/5000000 | wc -c
        {curl}/bytes/77 -I | grep -i content-length
        {curl}/private/a -T upload -w '%{{http_code}}'""").ok().splitlines()
    stand_in, echoed, spoken, size, length, refusal, status = lines
    assert stand_in != VALUE
    assert json.loads(echoed).items() >= {"authorization": stand_in, "cookie": "a=1; b=2"}.items()
    assert (spoken, size, length.split()[1], status) == (version, "5000000", "77", "403")
    assert "[inspect api.test]" in refusal
    assert [each.headers["authorization"] for each in site.requests] == [VALUE] * 5
    assert sum(each.get("count", 1) for each in log.records(event="allowed")) == 5
    assert not log.records(event="failed")


def test_every_route_and_isolation_reaches_a_host_that_speaks_only_http2(postern, host, isolation):
    url = f"https://api.test:{http2.Site(host).port}/"
    routes = ["", "-x socks5h://${https_proxy#http://}"]
    routes += ["--noproxy '*'"] * (isolation == "namespaces")
    assert postern.sh("; ".join(f"curl -sSf {route} {url}" for route in routes)).ok() == (
        "hello\n" * len(routes))


def test_node_streams_both_ways_on_one_connection(postern, host, scratch):
    identity = host.ca.issue(scratch, "api.test")
    server = host.start("node", "-e", NODE_HOST, identity.key, identity.certificate, port=9443)
    host.forget()
    assert postern.run("node", "-e", NODE_CLIENT).ok() == "150\n"
    assert server.out.count(f"got {VALUE}\n") == 150
    assert len(host.connections) == 1


def test_grpc_calls_of_every_kind(postern, start_grpc):
    server = start_grpc()
    result = postern.python(GRPC_CLIENT + """
answer, rest = call("Whoami")
assert answer == token.encode() * 100
assert dict(rest.trailing_metadata()) == {"seen": token, "seen-bin": token.encode()}
print(*call("Missing"))
print(*call("Private"))
assert call("Whoami", grpc.insecure_channel("api.test:9080"))[0] == answer
# Each ends as the secret begins, and the next is sent only when this one is back.
outbox = queue.Queue()
answers = channel.stream_stream("/test.Echo/Chat")(iter(outbox.get, None), 20)
for message in [b"big", b"sigh", b"ghp_", b"", b"g" * 300000]:
    outbox.put(message)
    assert next(answers) == message
outbox.put(None)
assert list(answers) == []
answers = channel.unary_stream("/test.Echo/Wait")(b"")
assert next(answers) == b"first" and answers.cancel()
""")
    missing, private = result.ok().splitlines()
    assert missing == "NOT_FOUND no such thing"
    assert private.startswith("PERMISSION_DENIED postern") and "[inspect api.test]" in private
    secure, plain = server.wait_output("cancelled").out.splitlines()[:2]
    assert secure == f"got {VALUE}" and plain.startswith("got ghp_") and plain != secure


def test_grpc_compression_hides_no_secret(postern, start_grpc):
    start_grpc("gzip")
    result = postern.python(GRPC_CLIENT + "print(call('Whoami')[0])")
    assert VALUE not in result.ok()
    assert "ghp_" in result.stdout or "compressed" in result.stderr
