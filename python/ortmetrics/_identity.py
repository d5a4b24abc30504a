"""What tells one model's results from another's."""

import onnx_ir as ir


class Identity:
    def __init__(self, checksum: str, model: ir.Model) -> None:
        """`checksum` is of the file before any graft. `model` has none, and is not edited yet."""
        self.checksum = checksum
