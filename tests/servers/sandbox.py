"""What every real server needs: a private network, a private folder, and a way to wait."""

import ctypes
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

CONTRIB = Path(__file__).parents[2] / "contrib"
CLONE_NEWNET = 0x40000000


class Unavailable(Exception):
    """This machine cannot run the server. The message says why."""


def program(name, *folders):
    """The path of a program, looked for in `folders` first."""
    path = os.pathsep.join([*folders, os.environ.get("PATH", ""), "/usr/sbin"])
    found = shutil.which(name, path=path)
    if not found:
        raise Unavailable(f"{name} is not installed; .ci/install-servers installs it")
    return found


@contextmanager
def private_network():
    """Move this thread, and whatever it starts, to a network that has only loopback.

    Mail servers look things up by default; here they cannot. Every port is free, too.
    """
    ip = program("ip")
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as original:
        if libc.unshare(CLONE_NEWNET):
            raise Unavailable("a private network namespace needs root")
        try:
            subprocess.run([ip, "link", "set", "lo", "up"], check=True)
            yield
        finally:
            if libc.setns(original.fileno(), CLONE_NEWNET):
                raise OSError("cannot return to the original network")


@contextmanager
def open_folder():
    """A scratch folder that servers' own users can enter, with a path short enough for sockets."""
    with tempfile.TemporaryDirectory(prefix="spamfilter-", dir="/tmp") as name:
        os.chmod(name, 0o755)
        yield Path(name)


def recipe(name, replacements=()):
    """A file from contrib/, with the given system paths and names swapped for private ones."""
    text = (CONTRIB / name).read_text()
    for system, private in dict(replacements).items():
        text = text.replace(system, str(private))
    return text


def wait_for(condition, seconds=20):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting after {seconds} seconds")
        time.sleep(0.02)
    return value


def answers(port):
    """Whether something listens on this loopback port."""
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(command, log, port):
    """Run a server in the foreground, from when it listens on `port` until the block ends."""
    with open(log, "ab") as output:
        server = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        wait_for(lambda: server.poll() is not None or answers(port))
        if server.poll() is not None:
            raise RuntimeError(f"{command[0]} did not start:\n{Path(log).read_text()}")
        yield server
    finally:
        server.terminate()
        server.wait()


@contextmanager
def full_pipe():
    """Both ends of a pipe, as files. It is so full of blank lines that any write would block."""
    ends = os.pipe()
    with open(ends[0], "rb") as reader, open(ends[1], "wb") as writer:
        os.set_blocking(ends[1], False)
        with suppress(BlockingIOError):
            while True:
                os.write(ends[1], b"\n" * 4096)
        os.set_blocking(ends[1], True)
        yield reader, writer


def scratch():
    """Memory, if it has room: tests make, sync and delete thousands of files."""
    is_roomy = os.access("/dev/shm", os.W_OK) and shutil.disk_usage("/dev/shm").free > 4e9
    return "/dev/shm" if is_roomy else "/tmp"
