"""Runs postern.exe under Wine, in place of Linux's postern. Drive Z: is the machine's /."""
import os
import shlex
import subprocess
import warnings
from pathlib import Path

from . import machine
from .processes import wait_for

LOADER, SERVER = "/usr/lib/wine/wine64", "/usr/lib/wine/wineserver64"
PROGRAM = machine.POSTERN.with_suffix(".exe")
# Making one takes a while, so it is kept. Each worker needs its own, as it has its own network.
PREFIX = Path(os.environ.get("POSTERN_WINE_PREFIXES", machine.SOURCE / "build/wine"),
              os.environ.get("PYTEST_XDIST_WORKER", "main"))
NO_FONTS = machine.STATE / "fonts.conf"  # each process would otherwise load the machine's
SERVER_LOG = machine.STATE / "wineserver.log"
SETTINGS = {"WINEPREFIX": PREFIX, "WINEDEBUG": "-all", "WINELOADERNOEXEC": "1",
            "FONTCONFIG_FILE": NO_FONTS,
            "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe,explorer.exe="}
# The tests that Linux shares look for postern's files in Linux's places. With WINDOWS_FOLDERS set,
# postern finds its own. Wine hands WINEHOME on as HOME, and WINEPATH before PATH.
WRAPPER = """#!/bin/sh
export {settings}
if [ -z "$WINDOWS_FOLDERS" ]; then
    export WINEHOME="$HOME" XDG_CONFIG_HOME="${{XDG_CONFIG_HOME:-$HOME/.config}}" \\
        XDG_STATE_HOME="${{XDG_STATE_HOME:-$HOME/.local/state}}" \\
        POSTERN_TEST_SYSTEM_FOLDER={system_folder}
fi
exec {loader} {program} "$@"
"""
_server = None


def argv(*words):
    """The command that runs a program of Windows."""
    return ["env", *(f"{name}={value}" for name, value in SETTINGS.items()), LOADER, *words]


def on_drive(path):
    """A path of the machine as postern.exe shows it."""
    return f"Z:{path}"


def start():
    """Starts Wine's server, which ends with the suite, and puts the wrapper in postern's place."""
    machine.POSTERN.rename(PROGRAM)
    settings = " ".join(shlex.quote(f"{name}={value}") for name, value in SETTINGS.items())
    machine.POSTERN.write_text(WRAPPER.format(settings=settings, loader=LOADER, program=PROGRAM,
                                              system_folder=machine.SYSTEM_CONFIG.parent))
    machine.POSTERN.chmod(0o755)
    NO_FONTS.write_text("<fontconfig/>")
    machine.reset()
    machine.KEPT.append(machine.RUNTIME)
    PREFIX.mkdir(parents=True, exist_ok=True)
    _start_server()


def _launch(*words, run=subprocess.call, **options):
    """Wine's services would hold a pipe open, and the folder that they start in."""
    return run(words, env={**os.environ, **{name: str(value) for name, value in SETTINGS.items()}},
               cwd="/", stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, **options)


def _start_server():
    global _server
    with SERVER_LOG.open("w") as log:
        _server = _launch(SERVER, "--persistent", "--foreground", run=subprocess.Popen, stderr=log,
                          start_new_session=True)
    wait_for(lambda: _launch(SERVER, "--kill=0") == 0, "Wine's server")
    # The first program also starts the services.
    _launch(LOADER, "reg", "add", r"HKCU\Software\Wine", "/v", "Version", "/d", "win10", "/f",
            run=subprocess.check_call)


def revive():
    """Wine 8's server sometimes dies. One that Wine then starts by itself does not persist."""
    if _server is not None and _server.poll() is not None:
        warnings.warn(f"Wine's server ended with {_server.returncode}: {SERVER_LOG.read_text()}")
        stop()
        _start_server()


def stop():
    """The server saves the registry as it ends."""
    _launch(SERVER, "--kill")
    _launch(SERVER, "--wait", run=subprocess.check_call)
