"""Other systems' certificates, resolvers and paths, each made by hand in the test machine."""
import os
import shutil
from pathlib import Path

import pytest

from rig import linux, machine, write
from rig.host import RESOLVER

pytestmark = pytest.mark.tls

VALUE = "ghp_R3alValue0123456789abcdefghijklmnopq"
# The suite cannot make /nix. This folder is private to it, and as readable as the store.
STORE = machine.POSTERN.parent / "store"
RESOLV_CONF = f"nameserver {RESOLVER}\n"
ACCOUNTS = "passwd: files systemd\ngroup: files systemd\n"
ROOTS = object()
GONE = None


class Link(str):
    pass


FEDORA_ROOTS = "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"
FEDORA = {
    FEDORA_ROOTS: ROOTS,
    "/run/systemd/resolve/stub-resolv.conf": RESOLV_CONF + "options edns0 trust-ad\nsearch .\n",
    "/etc/resolv.conf": Link("../run/systemd/resolve/stub-resolv.conf"),
    "/etc/authselect/nsswitch.conf": ACCOUNTS + (
        "hosts: files myhostname mdns4_minimal [NOTFOUND=return] resolve [!UNAVAIL=return] dns\n"),
    "/etc/nsswitch.conf": Link("/etc/authselect/nsswitch.conf"),
}
LAYOUTS = {
    "fedora-44": FEDORA,
    "rhel-9": {**FEDORA, "/etc/pki/tls/certs/ca-bundle.crt": Link(FEDORA_ROOTS),
               "/run/NetworkManager/resolv.conf": RESOLV_CONF,
               "/etc/resolv.conf": Link("/run/NetworkManager/resolv.conf")},
    "arch": {
        "/etc/ca-certificates/extracted/tls-ca-bundle.pem": ROOTS,
        "/etc/ssl/certs/ca-certificates.crt":
            Link("../../ca-certificates/extracted/tls-ca-bundle.pem"),
        "/etc/nsswitch.conf":
            ACCOUNTS + "hosts: mymachines resolve [!UNAVAIL=return] files myhostname dns\n"},
    "alpine": {"/etc/ssl/certs/ca-certificates.crt": ROOTS,
               "/etc/ssl/cert.pem": Link("certs/ca-certificates.crt"), "/etc/nsswitch.conf": GONE},
    "nixos": {
        f"{STORE}/cacert/ca-bundle.crt": ROOTS,
        f"{STORE}/hosts": "127.0.0.1 localhost\n127.0.0.2 workstation\n",
        f"{STORE}/etc/ssl/certs/ca-certificates.crt": Link(f"{STORE}/cacert/ca-bundle.crt"),
        f"{STORE}/etc/hosts": Link(f"{STORE}/hosts"),
        f"{STORE}/etc/nsswitch.conf": ACCOUNTS + "hosts:     mymachines files myhostname dns\n",
        "/etc/static": Link(f"{STORE}/etc"),
        **{f"/etc/{name}": Link(f"/etc/static/{name}")
           for name in ("ssl/certs/ca-certificates.crt", "hosts", "nsswitch.conf")}},
}


@pytest.fixture
def lay_out(host, cleanup):
    """Replaces files of the test machine until the test ends."""
    roots = host.ca.pem

    def put(path, content):
        path.unlink(missing_ok=True)
        if isinstance(content, Link):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(content)
        elif content is not GONE:
            write(path, roots if content is ROOTS else content, 0o755)
            if machine.STARTED_BY_ROOT and not path.is_relative_to(machine.HOME):
                os.chown(path, 0, 0)

    def replace(files):
        cleanup.callback(shutil.rmtree, STORE, ignore_errors=True)
        for name, content in files.items():
            path = Path(name)
            old = Link(os.readlink(path)) if path.is_symlink() else (
                path.read_text() if path.exists() else GONE)
            cleanup.callback(put, path, old)
            put(path, content)
    return replace


@pytest.fixture(params=LAYOUTS)
def system(request, mount_tmpfs, lay_out):
    mount_tmpfs("/etc/ca-certificates", "mode=755")  # the real one is root's
    others = ["/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem", machine.SYSTEM_BUNDLE]
    lay_out({**dict.fromkeys(map(str, others), GONE), **LAYOUTS[request.param]})


def test_the_systems_roots_and_resolver_are_found(postern, isolation, system, host):
    script = ('curl -sS -H "Authorization: $TOKEN" https://api.test/ && curl -sS https://a.test/ '
              "&& curl -sS --noproxy '*' https://b.test/ && getent hosts workstation "
              "&& ! getent hosts other.example")
    shown = postern.sh(script, "--allow", ".test", "--secret", "TOKEN=api.test",
                       env={"TOKEN": VALUE}).ok()
    assert shown.count("hello from") == 3
    assert host.requests[0].headers["Authorization"] == VALUE


def test_the_open_tier_keeps_the_systems_resolver(postern, isolation, system, host):
    assert postern.run("--tier", "open", "getent", "hosts", "a.test").ok().startswith(host.V4)


@pytest.mark.parametrize("resolv_conf", [GONE, Link("/run/resolvconf/not-yet")])
def test_a_sandbox_needs_no_resolv_conf(postern, isolation, lay_out, resolv_conf):
    lay_out({"/etc/resolv.conf": resolv_conf})
    assert "a.test" in postern.run("--allow", "a.test", "getent", "hosts", "a.test").ok()


def test_the_profiles_and_variables_of_nix_hold(postern, isolation, lay_out, home):
    profiles = home / ".local/state/nix/profiles"
    lay_out({f"{STORE}/system/sw/bin/one": "#!/bin/sh\necho one\n",
             f"{STORE}/user/bin/two": "#!/bin/sh\necho two\n",
             "/run/current-system": Link(f"{STORE}/system"),
             profiles / "profile-1-link": Link(f"{STORE}/user"),
             profiles / "profile": Link("profile-1-link"),
             home / ".nix-profile": Link(profiles / "profile"),
             "/etc/profile": '[ -n "$__NIXOS_SET_ENVIRONMENT_DONE" ] || export EDITOR=nano\n'})
    shown = postern.run("bash", "-lc", "one; two; echo $EDITOR $NIX_LD $NIX_SSL_CERT_FILE", env={
        "PATH": f"{home}/.nix-profile/bin:/run/current-system/sw/bin:/usr/bin", "EDITOR": "vi",
        "__NIXOS_SET_ENVIRONMENT_DONE": "1", "NIX_LD": "/ld.so", "NIX_SSL_CERT_FILE": "/roots"})
    assert shown.ok().split() == ["one", "two", "vi", "/ld.so", "/roots"]


def test_home_may_be_behind_a_link_as_on_silverblue(postern, isolation, home):
    link = Path("/home/link")
    link.symlink_to(home)
    write(home / ".ssh/id_rsa", "hunter2")
    write(home / ".npmrc", "ignore-scripts=true\n")
    write(home / ".local/bin/tool", "#!/bin/sh\necho ran\n", 0o755)
    result = postern.run("bash", "-lc", f"tool; cat ~/.npmrc {link}/.ssh/* {home}/.ssh/*",
                         env={"HOME": link, "PATH": f"{link}/.local/bin:/usr/bin"})
    assert result.stdout == "ran\nignore-scripts=true\n"


SSH_LAYOUTS = {
    "fedora": {
        "/etc/ssh/ssh_config": "Include /etc/ssh/ssh_config.d/*.conf\n",
        "/etc/ssh/ssh_config.d/50-redhat.conf":
            "Match final all\n\tInclude /etc/crypto-policies/back-ends/openssh.config\n",
        "/etc/crypto-policies/back-ends/openssh.config": Link(f"{STORE}/DEFAULT/openssh.txt"),
        f"{STORE}/DEFAULT/openssh.txt": "Ciphers aes256-ctr\n"},
    "arch": {
        "/etc/ssh/ssh_config": "Include /etc/ssh/ssh_config.d/*.conf\n",
        "/etc/ssh/ssh_config.d/20-systemd-ssh-proxy.conf": Link(f"{STORE}/systemd/proxy.conf"),
        f"{STORE}/systemd/proxy.conf": "Ciphers aes256-ctr\n"},
    "nixos": {
        "/etc/ssh/ssh_config": Link(f"{STORE}/ssh_config"),
        f"{STORE}/ssh_config": f"Host *\nInclude {STORE}/systemd/proxy.conf\n",
        f"{STORE}/systemd/proxy.conf": "Ciphers aes256-ctr\n"},
    "by-hand": {
        "/etc/ssh/ssh_config": '  include = "site/first one" site/*.conf # and no more\n',
        "/etc/ssh/site/first one": "",
        "/etc/ssh/site/a.conf": "Include\tsite/deeper\n",
        "/etc/ssh/site/deeper": "Ciphers aes256-ctr\n"},
}


@pytest.fixture
def empty_etc_ssh(mount_tmpfs):
    """The real one is root's."""
    mount_tmpfs("/etc/ssh", "mode=755")


@pytest.mark.usefixtures("empty_etc_ssh")
@pytest.mark.parametrize("layout", SSH_LAYOUTS)
def test_ssh_accepts_what_the_systems_config_includes(postern, isolation, lay_out, layout):
    lay_out(SSH_LAYOUTS[layout])
    assert "ciphers aes256-ctr\n" in postern.run("ssh", "-G", "a.test").ok()


@pytest.mark.usefixtures("empty_etc_ssh")
def test_64_files_that_sshs_config_includes_are_copied_and_none_that_is_hidden(postern, lay_out):
    files = [f"{STORE}/{number:02}" for number in range(66)]
    lay_out({"/etc/ssh/ssh_config": f"Include {STORE}/*\n", **dict.fromkeys(files, "# sesame\n")})
    result = postern.sh(f"cat {files[0]}; grep -c ' {STORE}/[0-9]' /proc/self/mountinfo",
                        "--set", f"filesystem.hide={files[0]}")
    assert result.stdout == "65\n"  # One is the mask.


@pytest.fixture
def no_usr_bin(lay_out, mount_tmpfs, cleanup):
    """As on NixOS, programs lie in the store, and /usr/bin and /bin have only env and sh."""
    lay_out({"/run/current-system": Link(f"{STORE}/system"),
             "/run/wrappers/wrappers.1/sudo": "#!/bin/sh\necho real sudo\n",
             "/run/wrappers/bin": Link("wrappers.1")})
    programs = STORE / "system/sw/bin"
    programs.mkdir(parents=True)
    linux.mount("/usr/bin", programs, flags=linux.MS_BIND)
    cleanup.callback(linux.unmount, programs)
    mount_tmpfs("/usr/bin", "mode=755")
    for name in ("env", "sh"):
        os.symlink(programs / name, f"/usr/bin/{name}")
    return {"PATH": "/run/wrappers/bin:/run/current-system/sw/bin",
            "SHELL": "/run/current-system/sw/bin/bash"}


def test_a_day_needs_nothing_in_usr_bin(postern, isolation, no_usr_bin):
    postern.env.update(no_usr_bin)
    postern.outside("git", "init", "-q").ok()
    assert "hello from" in postern.run("--allow", "a.test", "--draft", input=(
        "echo new >file; curl -fsS https://a.test/")).ok()
    assert "+new" in postern("diff").ok()
    assert "real sudo" not in postern.sh("sudo").stdout
    assert postern("doctor").returncode == 0


def test_config_may_be_links_into_a_read_only_store(postern, isolation, lay_out, mount_tmpfs, home):
    """As home-manager writes it."""
    store = mount_tmpfs(machine.SCRATCH / "store", "mode=755")
    lay_out({postern.user_file: Link(write(store / "ini", "[network]\nallow = a.test\n")),
             home / ".config/git/config": Link(write(store / "git", "[user]\nname = Nix\n"))})
    linux.mount("none", store, flags=linux.MS_REMOUNT | linux.MS_RDONLY)
    assert postern.sh("git config user.name; curl -fsS https://a.test/").ok() == (
        "Nix\nhello from a.test\n")
    result = postern("allow", "b.test")
    assert result.returncode == 1 and 'add "allow = b.test" where' in result.stderr
    assert postern.user_file.is_symlink()


def test_blocking_an_applet_of_busybox_leaves_the_others(postern, lay_out):
    """On Alpine, su and sh are links to one program."""
    lay_out({f"{STORE}/bin/{name}": Link(shutil.which("busybox")) for name in ("sh", "su", "wget")})
    result = postern.sh("wget -qO- http://a.test/; su", "--allow", "a.test:80",
                        env={"PATH": f"{STORE}/bin"})
    assert result.stdout == "hello from a.test\n" and result.returncode == 126
