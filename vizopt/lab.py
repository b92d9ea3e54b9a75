"""`vizopt lab`: JupyterLab on the user's own copies of the notebooks."""

from __future__ import annotations

import json
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from vizopt.errors import VizoptError
from vizopt.formats.files import load

PACKAGE = Path(__file__).parent


def shipped_notebooks() -> list[Path]:
    """In order. A wheel has them inside the package, and a checkout beside it."""
    folder = PACKAGE / "notebooks"
    return sorted((folder if folder.is_dir() else PACKAGE.parent / "notebooks").glob("*.ipynb"))


def prepare(folder: Path, model: Path | None = None) -> Path:
    """Copies the notebooks that `folder` lacks, never over a user's, and gives the one to open."""
    notebooks = shipped_notebooks()
    if model is not None:
        load(model)  # a bad file is better reported here than in a cell
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for notebook in notebooks:
            if not (folder / notebook.name).exists():
                shutil.copyfile(notebook, folder / notebook.name)
        return folder / notebooks[0].name if model is None else _notebook_for(model.resolve(), folder)
    except OSError as error:
        raise VizoptError(f"Cannot write the notebooks to {folder}: {error.strerror}. Choose another --dir.") from error


def _notebook_for(model: Path, folder: Path) -> Path:
    """The one from last time, if there is one for this very file."""
    import nbformat

    path, number = folder / f"{model.name}.ipynb", 1
    while path.exists():
        with suppress(ValueError, AttributeError):  # whatever else has that name is left alone
            if json.loads(path.read_bytes()).get("metadata", {}).get("vizopt_model") == str(model):
                return path
        number += 1
        path = folder / f"{model.name}-{number}.ipynb"
    cells = [
        f"import vizopt\n\ngraph = vizopt.load({str(model)!r})\nexplorer = vizopt.explore(graph)\nexplorer",
        "print(explorer.run)",
    ]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    metadata = {"kernelspec": kernel, "vizopt_model": str(model)}
    nbformat.write(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)), metadata=metadata), path)
    return path


def launch(folder: Path, model: Path | None, flags: Sequence[str]) -> int:
    """Runs until JupyterLab is shut down. Its token and its address are left at Jupyter's defaults."""
    notebook = prepare(folder, model).resolve()
    from jupyterlab.labapp import LabApp

    LabApp.launch_instance(argv=[str(notebook), *flags])
    return 0
