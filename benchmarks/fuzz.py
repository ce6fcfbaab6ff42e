"""Fuzz the reader: `python -m benchmarks.fuzz FOLDER -max_total_time=300`. It needs atheris.

FOLDER keeps the inputs that reach new code, and starts as a copy of the awkward cases. Options
are libFuzzer's. Keep each finding as a test in tests/mail/test_fuzzed.py.
"""

import shutil
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["spamfilter.mail", "spamfilter.tokens"]):
    import spamfilter.mail.html
    import spamfilter.tokens.disguises  # noqa: F401 - these load late, and would be missed
    from tests.mail.test_fuzzed import CASES, FRAGMENTS, check

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    shutil.copytree(CASES, folder / "inputs", dirs_exist_ok=True)
    words = ('"' + "".join(f"\\x{byte:02x}" for byte in word) + '"' for word in FRAGMENTS)
    (folder / "words").write_text("\n".join(words) + "\n")
    options = [f"-dict={folder / 'words'}", f"-artifact_prefix={folder}/", "-max_len=4096"]
    atheris.Setup([sys.argv[0], str(folder / "inputs"), *options, *sys.argv[2:]], check)
    atheris.Fuzz()
