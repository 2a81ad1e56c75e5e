"""A command at a real terminal."""

import os
import pty
import select
import subprocess
import sys
from contextlib import contextmanager

from tests.harness import wait_until
from tests.harness.process import environment

# Makes the terminal the controlling one, so that typing Ctrl-C sends the signal.
_LAUNCHER = "import fcntl, termios; fcntl.ioctl(0, termios.TIOCSCTTY, 0); from dragoman.cli import main; main()"


class Terminal:
    def __init__(self, process, descriptor):
        self._process = process
        self._descriptor = descriptor
        self._shown = b""

    @property
    def screen(self):
        try:
            while select.select([self._descriptor], [], [], 0)[0]:
                self._shown += os.read(self._descriptor, 65536)
        except OSError:  # the command has ended
            pass
        return self._shown.decode(errors="replace")

    def expect(self, text):
        wait_until(lambda: text in self.screen, 60)

    def type(self, keys):
        os.write(self._descriptor, keys.encode())

    def exit_code(self):
        return self._process.wait(60)


@contextmanager
def at_terminal(folder, *args):
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    command = [sys.executable, "-c", _LAUNCHER, *args]
    with subprocess.Popen(command, cwd=folder, env=environment(folder, {}), start_new_session=True, **streams) as child:
        os.close(theirs)
        terminal = Terminal(child, ours)
        try:
            yield terminal
        finally:
            print(terminal.screen)
            child.kill()
            os.close(ours)
