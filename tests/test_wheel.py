import os
import subprocess
import sys
import zipfile
from pathlib import Path


def test_the_wheel_carries_the_migrations_the_sample_and_the_template(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=Path(__file__).parent.parent, check=True, capture_output=True)
    [wheel] = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    assert (tmp_path / "site/spamfilter/review/templates/report.html").is_file()
    assert (tmp_path / "site/spamfilter/review/static/review.js").is_file()
    script = "import spamfilter.cli as cli; print(cli.__file__); cli.run()"
    output = subprocess.check_output(
        [sys.executable, "-c", script, "demo"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(tmp_path / "site")},
        text=True,
    )
    assert output.startswith(str(tmp_path / "site"))
    assert "Learned 30 spam and 30 ham" in output
