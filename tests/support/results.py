"""Compares results whose sums were added in different orders."""

import pytest


def assert_alike(first, second):
    found, wanted = _leaves(first.to_dict()), _leaves(second.to_dict())
    for path, leaf in wanted.items():
        if isinstance(leaf, float):
            wanted[path] = pytest.approx(leaf, rel=1e-9, abs=1e-9, nan_ok=True)
    assert found == wanted


def _leaves(tree, path=()):
    if not isinstance(tree, dict | list):
        return {path: tree}
    found = {}
    for key, branch in tree.items() if isinstance(tree, dict) else enumerate(tree):
        found |= _leaves(branch, (*path, key))
    return found
