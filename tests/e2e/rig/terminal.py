"""A real terminal: bash under tmux."""
import contextlib
import os
import re
import shlex
import signal
from pathlib import Path

from . import machine
from .processes import wait_for

PROMPT = "outer$"


class Terminal:
    def __init__(self, postern, name, columns, rows):
        self._postern = postern
        self._socket = machine.RUNTIME / f"tmux-{name}"
        self._shell = int(self.tmux("new-session", "-dPF", "#{pane_pid}", "-x", columns, "-y", rows,
                                    f"PS1='{PROMPT} ' exec bash --norc --noprofile"))
        self.wait(PROMPT)

    def tmux(self, *args):
        return self._postern.outside("tmux", "-u", "-f", "/dev/null", "-S", self._socket,
                                     *args).ok()

    def keys(self, *names):
        """Presses keys by their tmux names: C-c, Enter."""
        self.tmux("send-keys", *names)

    def type(self, line):
        """Types a line and presses Enter."""
        self.tmux("send-keys", "-l", "--", line + "\r")

    def postern(self, *args):
        self.type(shlex.join(map(str, self._postern.argv(*args))))

    def resize(self, columns, rows):
        self.tmux("resize-window", "-x", columns, "-y", rows)

    def screen(self, *flags):
        """With the scroll-back, and wrapped lines joined. The flag -e keeps colours."""
        return self.tmux("capture-pane", "-p", "-J", "-S", "-", *flags)

    def wait(self, text):
        return self.match(re.escape(text)).string

    def match(self, pattern):
        return wait_for(lambda: re.search(pattern, self.screen(), re.MULTILINE),
                        lambda: f"{pattern!r} on:\n{self.screen()}")

    def close(self):
        # A hang-up is not enough: `postern proxy` takes it as a request to reload.
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(ProcessLookupError):
                if os.getsid(int(entry.name)) == self._shell:
                    os.kill(int(entry.name), signal.SIGKILL)
        self._postern.outside("tmux", "-S", self._socket, "kill-server")
