"""One module an op, each with three forms: `build` makes its node, `compute` is its meaning in
NumPy, and `portable` writes it in standard ops. `portable.py` lists the ops.

An op's module imports `body` for types alone, so that `om.ops` does not wait for onnx-ir to load.
"""
