"""What tells one model's results from another's."""

import threading
import weakref
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any

import onnx_ir as ir

from ortmetrics._model.fingerprint import Recipes, fingerprint
from ortmetrics._model.manifest import removed_graft


class Identity:
    """Hashes the weights on another thread, while the session loads and runs."""

    def __init__(self, checksum: str, model: ir.Model) -> None:
        """`checksum` is of the file before any graft. `model` has none, and is not edited yet."""
        recipes = Recipes(model)
        self._checksum = checksum
        self._graft = removed_graft(model)
        self._has_external_weights = recipes.has_external_weights
        self._hashes: Future[dict[str, bytes]] = Future()
        abandoned = threading.Event()
        weakref.finalize(self, abandoned.set)
        # A daemon, so that a run that fails early does not wait for it.
        threading.Thread(
            target=_hash, args=(recipes, abandoned, self._hashes), name="ortmetrics", daemon=True
        ).start()

    def fingerprint(self, settings: Mapping[str, Any]) -> str:
        """Of the nodes and weights behind the tensors that `settings` score. Waits for the hash."""
        return fingerprint(self._hashes.result(), settings)

    def checksum(self, settings: Mapping[str, Any]) -> str:
        """The source file's where that file is known to be all that ran, else the fingerprint."""
        found = self.fingerprint(settings)
        may_be_edited = self._graft is not None and self._graft.fingerprint != found
        return found if self._has_external_weights or may_be_edited else self._checksum


def _hash(recipes: Recipes, abandoned: threading.Event, result: Future[dict[str, bytes]]) -> None:
    try:
        result.set_result(recipes.hashes(abandoned))
    except Exception as error:
        result.set_exception(error)
