"""Tries Python statements outside a sandbox and inside, and tells how each one ended."""
import json

from degraded import PYTHON, denying

PROGRAM = """
import ctypes, errno, fcntl, json, os, resource, sys, termios
from socket import *
libc = ctypes.CDLL(None, use_errno=True)
seccomp = ctypes.CDLL("libseccomp.so.2")

def call(name, *args):
    number = int(name) if name.isdigit() else seccomp.seccomp_syscall_resolve_name(name.encode())
    args = [ctypes.c_long(each) if isinstance(each, int) else each for each in args]
    if (result := libc.syscall(number, *args)) < 0:
        raise OSError(ctypes.get_errno(), name)
    return result

def forked(action):
    if os.fork() == 0:
        try:
            action()
        except OSError as error:
            os._exit(error.errno)
        os._exit(0)
    if status := os.waitstatus_to_exitcode(os.wait()[1]):
        raise OSError(status, "in a child")

def serve(family, address, kind=SOCK_STREAM):
    server = socket(family, kind)
    server.bind(address)
    server.listen()
    return server

def talk(server, address=None):
    client = socket(server.family, server.type)
    client.connect(address or server.getsockname())
    client.send(b"x")
    client.close()
    peer = server.accept()[0]
    assert (peer.recv(1), peer.recv(1)) == (b"x", b"")

results = {}
for name, statement in json.loads(sys.argv[1]).items():
    try:
        exec(statement, dict(globals()))
        results[name] = "ok"
    except OSError as error:
        results[name] = errno.errorcode.get(error.errno, str(error))
print(json.dumps(results))
"""


def _argv(statements):
    return [PYTHON, "-ISc", PROGRAM, json.dumps(statements)]


def outside(postern, statements, **options):
    return json.loads(postern.outside(*_argv(statements), **options).ok())


def inside(postern, statements, *flags, **options):
    return json.loads(postern.run(*flags, "--", *_argv(statements), **options).ok())


def answers_of_the_filter(postern, calls):
    """Maps each "NAME ARGUMENT..." to the errno that postern's filter gives, or else to EXDEV.

    None reaches the kernel. An outer filter knows them by a mark in their last argument, and of two
    filters that refuse a call the inner one chooses the errno.
    """
    mark, statements = 0x706f7374, {}
    for each in calls:
        name, *arguments = each.split()
        statements[each] = f"call({name!r}, {', '.join((arguments + ['0'] * 5)[:5])}, {mark})"
    names = {each.split()[0] for each in calls}
    return inside(postern, statements,
                  wrapper=denying(*(f"{name},5&0xffffffff={mark}:EXDEV" for name in names)))


def assert_all_work(results):
    assert set(results.values()) == {"ok"}, results


def assert_none_works(results):
    assert results and "ok" not in results.values(), results


def assert_only_outside(postern, statements, *flags, **options):
    assert_none_works(inside(postern, statements, *flags, **options))
    assert_all_work(outside(postern, statements, **options))
