import re
from pathlib import Path

import click
import pytest

from spamfilter import Settings
from spamfilter.cli import COMMANDS, main
from spamfilter.results import RULES
from spamfilter.settings.watch import MailboxSettings
from spamfilter.tokens.fields import FIELDS

ROOT = Path(__file__).parent.parent
PAGES = {path: path.read_text(encoding="utf-8") for path in (ROOT / "docs").glob("*.md")}
README = (ROOT / "README.md").read_text(encoding="utf-8")
MANUAL = "\n".join(PAGES.values())


def options(command):
    flags = (flag for param in command.params for flag in param.opts + param.secondary_opts)
    return [flag for flag in flags if flag.startswith("--")]


def keys(table):
    for name, default in table._field_defaults.items():
        yield name
        if hasattr(default, "_fields"):
            yield from keys(default)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_and_its_options_are_documented(name):
    command = main.get_command(click.Context(main), name)
    assert "Example" in command.help
    pages = "\n".join(page for page in PAGES.values() if f"spamfilter {name}" in page)
    assert pages
    for flag in options(command):
        assert re.search(rf"{flag}(?![\w-])", pages), flag


def test_the_global_options_are_documented():
    assert [flag for flag in options(main) if flag not in MANUAL] == []


def test_every_setting_is_documented():
    names = [*keys(Settings), *keys(MailboxSettings)]
    assert [name for name in names if not re.search(rf"[`[](\w+\.)?{name}[]`]", MANUAL)] == []


def test_every_field_is_documented():
    assert [field.name for field in FIELDS if f"`{field.name}`" not in MANUAL] == []


def test_the_readme_lists_every_page_and_no_link_is_broken():
    assert [path.name for path in PAGES if f"(docs/{path.name})" not in README] == []
    for path, page in {**PAGES, ROOT / "README.md": README}.items():
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page):
            linked = path.parent / target if target else path
            assert linked.exists(), f"{path.name}: {target}"
            if anchor:
                titles = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.M)
                slugs = [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
                assert anchor in slugs, f"{path.name}: {target}#{anchor}"


@pytest.mark.parametrize("number", range(4))
def test_a_python_example_runs(tmp_path, monkeypatch, number):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", PAGES[ROOT / "docs" / "python.md"], re.S)
    assert len(examples) == 4
    exec(examples[number], {})
    assert (tmp_path / "mail.db").exists() == ('"mail.db"' in examples[number])


def test_every_rule_is_documented():
    assert [rule for rule in RULES if f"`{rule}`" not in PAGES[ROOT / "docs" / "senders.md"]] == []


def test_nothing_above_the_filter_reaches_into_its_store():
    """`lint-imports` sees imports. This sees the attribute."""
    sources = (ROOT / "spamfilter").rglob("*.py")
    assert [path for path in sources if re.search(r"(?<!self)\._store\b", path.read_text())] == []
