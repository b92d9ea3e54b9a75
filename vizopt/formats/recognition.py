"""Tells what a file holds, so that a refusal names the real cause."""

import re
from pathlib import Path

from vizopt.errors import VizoptError

FORMATS = {
    ".onnx": "onnx",
    ".onnxtxt": "onnx",
    ".pb": "tensorflow",
    ".pbtxt": "tensorflow",
    ".meta": "tensorflow",
}
LFS_POINTER = b"version https://git-lfs"

_KERAS = "is a Keras file. Export it first: keras.models.load_model(path).export('folder'), and load that folder."
_TORCH = "is a PyTorch file. Export it first: torch.onnx.export(model, example_inputs, 'model.onnx')."
_LITE = (
    "is a TensorFlow Lite file. Load the SavedModel that it came from, or convert it first: "
    "python -m tf2onnx.convert --tflite model.tflite --output model.onnx"
)
_BY_SUFFIX = {
    ".h5": _KERAS,
    ".hdf5": _KERAS,
    ".keras": _KERAS,
    ".pt": _TORCH,
    ".pt2": _TORCH,
    ".pth": _TORCH,
    ".safetensors": "holds weights but no graph. Build the model in its framework, and export it to ONNX.",
    ".tflite": _LITE,
}
_BY_START = {
    rb"\xff\xfe|\xfe\xff|\0\0\xfe\xff|(?:[\t-~]\0){4}|(?:\0[\t-~]){4}": "is UTF-16 or UTF-32 text. Save it as UTF-8.",
    rb"(?i)\s*<(?:!doctype|html)": "is a web page, not a model. Download the raw file.",
    rb"\x1f\x8b": "is compressed with gzip. Unpack it first.",
    rb"PK\x03\x04": "is a zip archive, as PyTorch's and Keras's files are. Unpack it, or export the model to ONNX.",
    rb"\x89HDF": _KERAS,
    rb"(?s)..\0\0TFL3": _LITE,
}
_MISNAMED = {
    "onnx": {
        rb"\s*(?:node|meta_graphs|meta_info_def) \{": "looks like TensorFlow's text. Name it *.pbtxt.",
    },
    "tensorflow": {
        rb"\x08[\x03-\x1f]": "looks like an ONNX model. Name it *.onnx.",  # a SavedModel's version is 1
        rb"\s*<\s*ir_version": "looks like ONNX's text. Name it *.onnxtxt.",
    },
}
"""By the format that the suffix names."""


def format_of_file(path: Path) -> str:
    """Raises VizoptError for what is plainly not a model of the format that its name suggests."""
    if path.is_dir():
        models = sorted(file for file in path.iterdir() if file.suffix.lower() in FORMATS)
        if models and not any(file.stem == "saved_model" for file in models):
            raise VizoptError(f"This folder is not a SavedModel: it has no saved_model.pb. Did you mean {models[0]}?")
        saved = [file for file in models if file.stem == "saved_model"]
        return format_of_file(saved[0]) if saved and saved[0].is_file() else "tensorflow"
    if path.exists() and not path.is_file():
        raise VizoptError("This is a pipe or a device, not a file.")
    with path.open("rb") as file:
        head = file.read(64)
    suffix = path.suffix.lower()
    if not head:
        raise VizoptError("The file is empty.")
    if LFS_POINTER in head:
        raise VizoptError("This is a Git LFS pointer, not the model. Fetch the real file with `git lfs pull`.")
    if suffix in _BY_SUFFIX:
        raise VizoptError(f"{path} {_BY_SUFFIX[suffix]}")
    if suffix not in FORMATS:
        raise VizoptError(f"vizopt opens {', '.join(FORMATS)} files and SavedModel folders.")
    for pattern, what in (_BY_START | _MISNAMED[FORMATS[suffix]]).items():
        if re.match(pattern, head):
            raise VizoptError(f"{path} {what}")
    return FORMATS[suffix]
