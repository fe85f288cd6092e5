"""The static build, in a root with no C library, no shell and no accounts."""
import os
import shutil
import subprocess

import pytest
from rig import linux, write
from rig.host import RESOLVER

# It knows nothing of proxies, and looks names up with musl, as programs on Alpine do.
CLIENT = r"""
#include <netdb.h>
#include <stdio.h>
#include <unistd.h>
int main(int count, char **words) {
    struct addrinfo *found;
    char bytes[4096];
    if (getaddrinfo(words[1], "80", &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found) != 0)
        return 6;
    int fd = socket(found->ai_family, SOCK_STREAM, 0);
    if (connect(fd, found->ai_addr, found->ai_addrlen) != 0)
        return 7;
    dprintf(fd, "GET / HTTP/1.1\r\nHost: %s\r\nConnection: close\r\n\r\n", words[1]);
    for (ssize_t got; (got = read(fd, bytes, sizeof(bytes))) > 0;)
        write(1, bytes, got);
    return 0;
}
"""


@pytest.fixture
def root(postern, scratch):
    folder = scratch / "root"
    folder.mkdir()
    shutil.copy(postern.path, folder / "postern")
    postern.path = "/postern"
    postern.env["HOME"] = "/home"
    return folder


def within(root, *shared):
    """Options that start a program in `root`, which gets the `shared` folders of this machine."""
    def enter():
        linux.unshare(linux.NEWNS)
        linux.mount(root, root, flags=linux.MS_BIND)
        for folder in shared:
            os.makedirs(f"{root}{folder}", exist_ok=True)
            linux.mount(folder, f"{root}{folder}", flags=linux.MS_BIND | linux.MS_REC)
        linux.pivot_root(root)
        os.chdir("/work" if os.path.isdir("/work") else "/")
    return {"preexec_fn": enter}


def test_it_is_static_and_loaded_at_a_random_address(root):
    headers = subprocess.check_output(["readelf", "-hld", root / "postern"], text=True)
    assert "DYN" in headers and "GNU_RELRO" in headers
    assert "INTERP" not in headers and "NEEDED" not in headers


def test_it_answers_with_no_other_file(postern, root):
    assert postern("--version", **within(root)).ok().startswith("postern ")
    result = postern("check", "--allow", "bücher.test", "xn--bcher-kva.test", **within(root))
    assert "allowed" in result.ok()


def test_the_proxy_needs_only_dev_proc_and_a_resolver(postern, root, host):
    write(root / "etc/resolv.conf", f"nameserver {RESOLVER}\n")
    assert "/dev/null" in postern("proxy", "--log", "-", **within(root)).stderr
    assert "/proc/self/exe" in postern("proxy", "--log", "-", **within(root, "/dev")).stderr
    proxy = postern.proxy("--allow", "a.test", "--log", "-", **within(root, "/proc", "/dev"))
    assert "hello from" in postern.outside("curl", "-fsS", "https://a.test/", env=proxy.env).ok()
    assert proxy.status("b.test:443") == 403


def test_a_sandbox_starts_and_reaches_only_what_is_allowed(postern, root, host):
    write(root / "etc/resolv.conf", f"nameserver {RESOLVER}\n")
    for folder in ("work", "home", "run", "tmp"):
        (root / folder).mkdir()
    postern.outside("musl-gcc", "-static", "-w", "-xc", "-", "-o", root / "client",
                    input=CLIENT).ok()
    options = within(root, "/proc", "/dev")
    assert "hello from" in postern.run("--allow", "a.test:80", "/client", "a.test", **options).ok()
    result = postern.run("--allow", "a.test:80", "/client", "b.test", **options)
    assert result.returncode == 6 and "b.test" in result.stderr
