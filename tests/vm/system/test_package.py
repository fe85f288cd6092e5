"""The .deb on a running system, and its two units."""
import json
from pathlib import Path

import guest
from guest import as_root, wait_for

INSTALL = "dpkg --install --no-triggers /mnt/host/postern.deb"
FETCH = "curl -fs --proxy http://127.0.0.1:3128 http://{}.test/ || echo refused"
PROFILE = Path("/etc/apparmor.d/postern")


def test_apparmor_3_is_not_broken_even_where_the_profile_is_wanted(cleanup):
    wanted = Path("/etc/sysctl.d/userns.conf")
    wanted.parent.mkdir(exist_ok=True)
    wanted.write_text("kernel.apparmor_restrict_unprivileged_userns = 1\n")
    cleanup.callback(wanted.unlink)
    as_root(f"{INSTALL}; systemctl restart apparmor")
    assert not PROFILE.is_symlink() and not PROFILE.exists()


def test_purging_leaves_nothing(cleanup):
    files = [Path(line) for line in as_root("dpkg --listfiles postern").split()
             if "postern" in line]
    assert Path("/usr/bin/postern") in files
    cleanup.callback(as_root, INSTALL)
    as_root("dpkg --purge --no-triggers postern")
    assert [each for each in files if each.exists()] == []


def assert_unit_serves(run, systemctl, policy, log, cleanup):
    def fetch(name):
        return guest.run(["sh", "-c", FETCH.format(name)]).ok().strip()

    run(f"mkdir -p $(dirname {policy}); printf '[network]\\nallow = allowed.test\\n' > {policy}")
    cleanup.callback(run, f"{systemctl} stop postern-proxy; rm {policy}")
    run(f"{systemctl} daemon-reload && {systemctl} start postern-proxy")
    assert (fetch("allowed"), fetch("other")) == ("hello", "refused")
    assert "other.test" in run(f"postern log {log}")

    run(f"echo 'allow = other.test' >> {policy}; {systemctl} reload postern-proxy")
    wait_for(lambda: fetch("other") == "hello")

    group = run(f"{systemctl} show -P ControlGroup postern-proxy").strip()
    processes = [Path("/proc", pid) for pid in
                 Path(f"/sys/fs/cgroup{group}/cgroup.procs").read_text().split()]
    filters = {(each / "comm").read_text().strip():
               int((each / "status").read_text().split("Seccomp_filters:")[1].split()[0])
               for each in processes}
    assert filters["postern-proxy"] > filters["postern"] > 0

    run(f"{systemctl} stop postern-proxy")
    assert run(f"{systemctl} show -P Result postern-proxy") == "success\n"
    assert fetch("allowed") == "refused"


def test_the_system_unit(cleanup):
    assert_unit_serves(as_root, "systemctl", "/etc/postern/postern.ini",
                       "--log /var/lib/postern/postern/log.jsonl", cleanup)
    journal = as_root("journalctl -u postern-proxy -o json _COMM=postern")
    assert not [line for line in journal.splitlines() if "cannot" in json.loads(line)["MESSAGE"]]


def test_the_users_unit(shell, cleanup):
    assert_unit_serves(lambda script: shell(script).ok(), "systemctl --user",
                       "~/.config/postern/postern.ini", "", cleanup)
