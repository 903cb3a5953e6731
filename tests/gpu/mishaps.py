"""What a part's process may do instead of its work."""

import os
import signal
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path

from tools.gpu.child import note


def succeed():
    note(answer=42)


def fail():
    raise ValueError("no such\nluck")


def crash():
    os.kill(os.getpid(), signal.SIGKILL)


def leave_quietly():
    os._exit(0)


def lack_a_package():
    import_module("not_installed_anywhere")


def hang():
    helper = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
    note(helper=helper.pid)
    time.sleep(60)


def is_running(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and ") Z " not in stat.read_text()
