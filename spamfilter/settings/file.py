"""Reading the TOML settings file. An unknown key or a wrong type is an error."""

import os
from types import UnionType
from typing import Any, get_args, get_origin

from spamfilter.errors import SettingsError
from spamfilter.settings import Settings, xdg_folder

SYSTEM_FILE = "/etc/spamfilter/config.toml"
_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text in quotes"}


def load_settings(path: str | os.PathLike[str] | None = None) -> Settings:
    """Read this file, or else the user's, or else the system's. SPAMFILTER_DB outranks any."""
    usual = (os.path.join(xdg_folder("XDG_CONFIG_HOME", "~/.config"), "config.toml"), SYSTEM_FILE)
    path = path or next(filter(os.path.exists, usual), None)
    if path is None:
        return Settings()

    import tomllib

    try:
        with open(path, encoding="utf-8-sig") as file:
            settings: Settings = _convert(tomllib.loads(file.read()), Settings, "")
    except OSError as error:
        fix = f"to use settings of your own, create {usual[0]}" if path == SYSTEM_FILE else ""
        raise SettingsError(f"{path}: {(error.strerror or 'unreadable').lower()}", fix) from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, SettingsError) as error:
        raise SettingsError(f"{path}: {error}") from None
    return _anchored(settings, os.path.dirname(os.path.abspath(path)))


def _convert(value: Any, kind: Any, key: str) -> Any:
    if isinstance(kind, UnionType):
        kinds = get_args(kind)
        return _convert(value, type(value) if type(value) in kinds else kinds[0], key)
    if get_origin(kind) is tuple:
        if not isinstance(value, list):
            raise SettingsError(f"{key} must be a list")
        return tuple(_convert(item, get_args(kind)[0], key) for item in value)
    if kind in _NAMES:
        if type(value) is not kind and (type(value), kind) != (int, float):
            raise SettingsError(f"{key} must be {_NAMES[kind]}")
        if isinstance(value, str) and "\0" in value:
            raise SettingsError(f"{key} holds a NUL character")
        if isinstance(value, int) and abs(value) >= 1 << 63:
            raise SettingsError(f"{key} is too large")
        return kind(value)
    if not isinstance(value, dict):
        raise SettingsError(f"{key} must be a table")
    prefix = f"{key}." if key else ""
    for name in value:
        if name not in kind._fields:
            raise SettingsError(f"unknown key {prefix + name!r}{_suggestion(name, kind._fields)}")
    types = kind.__annotations__
    return kind(**{name: _convert(value[name], types[name], prefix + name) for name in value})


def _suggestion(name: str, known: tuple[str, ...]) -> str:
    from difflib import get_close_matches

    close = get_close_matches(name.lower(), known, 1)
    return f"; did you mean {close[0]!r}?" if close else ""


def _anchored(settings: Settings, folder: str) -> Settings:
    """Start relative paths at the file's folder, so that cron and a shell find the same store."""

    def anchor(path: str) -> str:
        is_path = "://" not in path and path != ":memory:"
        return os.path.join(folder, os.path.expanduser(path)) if is_path else path

    retrain, starter = settings.retrain, settings.starter
    return settings._replace(
        db=os.environ.get("SPAMFILTER_DB") or (settings.db and anchor(settings.db)),
        starter=anchor(starter) if isinstance(starter, str) else starter,
        retrain=retrain._replace(
            spam=tuple(map(anchor, retrain.spam)), ham=tuple(map(anchor, retrain.ham))
        ),
    )
