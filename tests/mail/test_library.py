"""turbohtml's compiled core is loaded without its package."""

import subprocess
import sys

import pytest

PAGE = '<style>.a{display:none}</style><p class=a>x</p><!-- c --><b>caf&eacute;</b><a href="/y">'


def printed(program):
    return subprocess.check_output([sys.executable, "-c", program], text=True).split()


def test_judging_html_loads_no_more_than_it_needs():
    program = f"""
import sys
from spamfilter import SpamFilter
head = b"Content-Type: text/html; charset=iso-8859-1\\n\\n"
assert "hidden:x" in SpamFilter(":memory:").tokens(head + {PAGE.encode()!r})
print(*(name for name in sys.modules if name.startswith(("turbohtml", "webencodings"))))
"""
    assert printed(program) == ["turbohtml._html"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_program_may_use_the_whole_package_too(order):
    imports = "; ".join(["from spamfilter.mail.html import library", "import turbohtml"][::order])
    program = f"""
{imports}
print(turbohtml.Element is library.Element, turbohtml.parse({PAGE!r}).links()[0].url)
"""
    assert printed(program) == ["True", "/y"]
