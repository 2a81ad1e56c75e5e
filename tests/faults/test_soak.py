"""The soak command, briefly."""

import subprocess
import sys

from tests.harness import ROOT


def test_a_few_kills_break_no_promise():
    command = [sys.executable, "-m", "bench.soak", "--kills", "3", "--tasks", "0"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=110)
    assert (done.returncode, "delivered twice: 0" in done.stdout) == (0, True), done.stdout + done.stderr
