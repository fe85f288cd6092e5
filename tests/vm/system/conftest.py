"""These tests change the whole machine, so they run only as root in the guest of tests/vm/run."""
import contextlib
import os
import socket
from pathlib import Path

import pytest

pytest.register_assert_rewrite("guest")

import guest  # noqa: E402

# A web server in a namespace of its own, an sshd on loopback, and a folder that anyone may write.
SET_UP = f"""
ip netns add origin
ip link add eth0 type veth peer eth0 netns origin
ip address add 203.0.113.2/24 dev eth0
ip link set eth0 up
ip -n origin address add 203.0.113.10/24 dev eth0
ip -n origin link set eth0 up
echo 203.0.113.10 allowed.test other.test >> /etc/hosts
mkdir /srv/www
echo hello > /srv/www/index.html
ip netns exec origin busybox httpd -h /srv/www >/dev/null 2>&1

ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key
ssh-keygen -q -t ed25519 -N '' -f {guest.KEY}
cp {guest.KEY}.pub /etc/ssh/authorized_keys
printf '%s\\n' 'ListenAddress 127.0.0.1' 'UsePAM yes' 'PrintMotd no' \\
    'AuthorizedKeysFile /etc/ssh/authorized_keys' > /etc/ssh/sshd_config
sed -i /pam_motd/d /etc/pam.d/sshd
systemctl start ssh

mkdir -m 777 /var/lib/everyones
"""


def pytest_configure():
    if socket.gethostname() != "guest" or not Path("/mnt/host/job").exists() or os.geteuid() != 0:
        raise pytest.UsageError("these tests change the machine: run them with tests/vm/run")


@pytest.fixture(scope="session", autouse=True)
def machine():
    if not guest.KEY.exists():
        guest.as_root(SET_UP + "dpkg --install --no-triggers /mnt/host/postern.deb")


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def shell():
    return guest.ssh("user").clear()


@pytest.fixture(params=["", guest.FALLBACK], ids=["namespaces", "fallback"])
def isolation(request):
    """Flags for `postern run`."""
    return request.param


@pytest.fixture
def sysctl(cleanup):
    """Changes a kernel setting until the test ends."""
    def change(name, value):
        path = Path("/proc/sys", name.replace(".", "/"))
        cleanup.callback(path.write_text, path.read_text())
        path.write_text(str(value))
    return change
