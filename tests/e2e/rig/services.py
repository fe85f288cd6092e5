"""Services that the test host starts on request: sshd, git and package registries."""
import base64
import hashlib
import io
import json
import tarfile
import zipfile

from . import machine
from .processes import run, write

GIT = ["git", "-c", "user.name=tester", "-c", "user.email=tester@example.test"]


def make_repository(path):
    """A bare repository whose one commit holds README, also fit to be served as plain files."""
    tree = machine.SCRATCH / "seed"
    write(tree / "README", "from the test host\n")
    for words in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "Start"],
                  ["clone", "-q", "--bare", ".", path], ["-C", path, "update-server-info"]):
        run([*GIT, *words], cwd=tree).ok()
    return path


class Sshd:
    """Lets the test user in on ports 22 and 2222 with `key`. The user's known_hosts lists it."""

    def __init__(self, host):
        folder = machine.SCRATCH / "ssh"
        folder.mkdir()
        self.key, host_key = folder / "client", folder / "server"
        for key in (self.key, host_key):
            run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key]).ok()
        write(machine.HOME / ".ssh/known_hosts", "* " + host_key.with_suffix(".pub").read_text())
        config = write(folder / "sshd_config", f"""
            Port 22
            Port 2222
            HostKey {host_key}
            AuthorizedKeysFile {self.key}.pub
            PidFile none
            StrictModes no
            UsePAM no
            KexAlgorithms curve25519-sha256
        """)
        host.start("/usr/sbin/sshd", "-D", "-e", "-f", config, port=22)


class Registry:
    """Serves the package `greeting` 1.0.0 to npm and to pip. Its `text` is "hello"."""

    HOST = "registry.test"
    npm = f"https://{HOST}/npm/"
    pip = f"https://{HOST}/simple/"

    def __init__(self, host):
        self._publish_tarball(host)
        self._publish_wheel(host)

    def _publish_tarball(self, host):
        manifest = {"name": "greeting", "version": "1.0.0"}
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:gz") as archive:
            for name, text in {"package.json": json.dumps(manifest),
                               "index.js": "exports.text = 'hello';\n"}.items():
                entry = tarfile.TarInfo(f"package/{name}")
                entry.size = len(text)
                archive.addfile(entry, io.BytesIO(text.encode()))
        digest = base64.b64encode(hashlib.sha512(packed.getvalue()).digest()).decode()
        manifest["dist"] = {"tarball": f"{self.npm}greeting.tgz", "integrity": f"sha512-{digest}"}
        host.publish("npm/greeting.tgz", packed.getvalue())
        host.publish("npm/greeting", json.dumps({
            "name": "greeting", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest}}))

    def _publish_wheel(self, host):
        name, info = "greeting-1.0.0-py3-none-any.whl", "greeting-1.0.0.dist-info"
        files = {
            "greeting.py": "text = 'hello'\n",
            f"{info}/METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0.0\n",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        }
        files[f"{info}/RECORD"] = "".join(f"{each},,\n" for each in [*files, f"{info}/RECORD"])
        with zipfile.ZipFile(host.publish(f"wheels/{name}", b""), "w") as wheel:
            for path, text in files.items():
                wheel.writestr(path, text)
        host.publish("simple/greeting/index.html",
                     f'<!DOCTYPE html><a href="/wheels/{name}">{name}</a>')
