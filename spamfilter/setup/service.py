"""Keep the watcher running: as a systemd user service, or from cron."""

import os
import shlex
import subprocess
import sys
import zlib
from pathlib import Path
from typing import Literal

from spamfilter.errors import SpamFilterError
from spamfilter.settings import xdg_folder

_FIRST_LINE = "# Written by `spamfilter setup`, and removed by `spamfilter setup --remove`.\n"
_UNIT = """\
[Unit]
Description=spamfilter mailbox watcher

[Service]
Type=exec
ExecStart={command}
{environment}Restart=on-failure
# It exits when a password is refused, and servers lock out those who try again at once.
RestartSec=300
KillMode=mixed
TimeoutStopSec=60
UMask=0077

[Install]
WantedBy=default.target
"""


class ServiceError(SpamFilterError):
    """systemd cannot run the watcher."""


def usual_settings_file() -> Path:
    """Return the file that this user's commands read."""
    return Path(xdg_folder("XDG_CONFIG_HOME", "~/.config"), "config.toml")


class Service:
    """The watcher of all the mailboxes in one settings file."""

    def __init__(self, settings_file: Path) -> None:
        script = Path(sys.executable).with_name("spamfilter")
        program = [str(script)] if script.exists() else [sys.executable, "-Pm", "spamfilter"]
        self.command = [*program, "--config", str(settings_file), "watch"]
        usual = usual_settings_file()
        suffix = "" if settings_file == usual else f"-{zlib.crc32(bytes(settings_file)):08x}"
        self.name = f"spamfilter-watch{suffix}.service"
        self._unit = usual.parent.with_name("systemd") / "user" / self.name

    @property
    def is_installed(self) -> bool:
        """Whether setup has written the unit."""
        return self._unit.is_file() and self._unit.read_bytes().startswith(_FIRST_LINE.encode())

    def install(self, needs_path: bool) -> None:
        """Start the service afresh, now and at each login. Raises ServiceError if it cannot."""
        _systemctl("show-environment")
        if self.is_installed or not os.path.lexists(self._unit):  # one written by hand is kept
            program, *arguments = self.command
            words = [program, *(argument.replace("$", "$$") for argument in arguments)]
            environment = [f"Environment={_quoted(each)}\n" for each in _variables(needs_path)]
            unit = _UNIT.format(
                command=" ".join(map(_quoted, words)), environment="".join(environment)
            )
            self._unit.parent.mkdir(parents=True, exist_ok=True)
            self._unit.write_bytes(os.fsencode(_FIRST_LINE + unit))
        _systemctl("daemon-reload")
        _systemctl("enable", self.name)
        _systemctl("restart", self.name)

    def tell(self, verb: Literal["stop", "restart"]) -> None:
        """Stop the service, or have it read its settings again, if setup has installed one."""
        if self.is_installed:
            _systemctl(verb, self.name)

    def uninstall(self) -> None:
        """Stop the service for good. The unit goes even if systemd cannot be reached."""
        try:
            _systemctl("disable", "--now", self.name)
        finally:
            self._unit.unlink()
        _systemctl("daemon-reload")

    def cron_line(self, needs_path: bool) -> str:
        """Return the line of a crontab that does the service's work."""
        variables = _variables(needs_path)
        words = [*(["env", *variables] if variables else []), *self.command, "--once", "--quiet"]
        return "*/5 * * * * " + shlex.join(words).replace("%", r"\%")


def _variables(needs_path: bool) -> list[str]:
    """Return what this shell knows, and a service does not: where the store and programs are."""
    names = ("XDG_DATA_HOME", "PATH") if needs_path else ("XDG_DATA_HOME",)
    return [f"{name}={os.environ[name]}" for name in names if os.environ.get(name)]


def _quoted(word: str) -> str:
    for special, escaped in (("\\", "\\\\"), ('"', '\\"'), ("\n", "\\n"), ("%", "%%")):
        word = word.replace(special, escaped)
    return f'"{word}"'


def _systemctl(*arguments: str) -> None:
    command = ["systemctl", "--user", *arguments]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except FileNotFoundError:
        raise ServiceError("this system has no systemd") from None
    if done.returncode:
        said = done.stderr.strip().partition("\n")[0]
        raise ServiceError(f"`{' '.join(command)}` failed: {said}")
