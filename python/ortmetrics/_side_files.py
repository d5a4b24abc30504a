"""The files beside a model: its config, its tokenizer, its image processor."""

from functools import cached_property
from pathlib import Path
from typing import Any

from ortmetrics._files import read_json
from ortmetrics._read_files import ReadFiles


class SideFiles:
    def __init__(self, path: Path | None) -> None:
        """`path` is the model's own file, if it has one."""
        self.path = path
        self.reads = ReadFiles()

    def beside(self, name: str) -> Path | None:
        """A file next to the model, or above the `onnx` folder that hubs keep it in."""
        if self.path is None:
            return None
        folder = self.path.absolute().parent
        folders = [folder, folder.parent] if folder.name == "onnx" else [folder]
        for file in (folder / name for folder in folders):
            if file.is_file():
                return self.reads.add(file)
        return None

    @cached_property
    def config(self) -> dict[str, Any]:
        path = self.beside("config.json")
        return read_json(path) if path else {}

    @cached_property
    def genai_config(self) -> dict[str, Any]:
        path = self.beside("genai_config.json")
        return read_json(path).get("model", {}) if path else {}
