"""The command in the teacher's guide makes a handout."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat

ROOT = Path(__file__).parents[2]


def test_the_handout_has_every_cell_but_the_solutions(tmp_path):
    (command,) = re.findall(r"^```sh\n(.*?)^```", (ROOT / "docs/course.md").read_text(encoding="utf-8"), re.S | re.M)
    lesson = shutil.copy(ROOT / "notebooks/3-hoisting.ipynb", tmp_path)
    subprocess.run([sys.executable, "-m", *shlex.split(command.replace("\\\n", ""))], cwd=tmp_path, check=True)
    cells, handed_out = (nbformat.read(path, as_version=4).cells for path in (lesson, tmp_path / "handout.ipynb"))
    assert len(handed_out) < len(cells)
    assert handed_out == [cell for cell in cells if "solution" not in cell.metadata.get("tags", ())]
