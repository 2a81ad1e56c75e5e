"""What tests need from the machine."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
PEERS = ROOT / ".peers"


def require(condition, reason):
    """Skip unless `condition` holds. In CI nothing may be missing, so fail there."""
    __tracebackhide__ = True
    if condition:
        return
    if os.environ.get("CI") == "true":
        pytest.fail(f"missing in CI: {reason}", pytrace=False)
    pytest.skip(reason)


def program(*names):
    """The path of the first of these programs that is installed."""
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin", str(PEERS / "tools/bin")])
    found = next(filter(None, (shutil.which(name, path=path) for name in names)), None)
    require(found, f"{names[0]} is not installed")
    return found


def node_modules():
    """The folder that holds @a2a-js/sdk."""
    modules = PEERS / "node/node_modules"
    require(shutil.which("node") and (modules / "@a2a-js/sdk").is_dir(), "needs Node; scripts/test installs the rest")
    return modules
