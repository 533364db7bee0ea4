"""A hash of the code that teaches lite. It is stored with the weights, to show which recipe made them."""

from __future__ import annotations

import ast
import hashlib
from collections.abc import Iterator
from pathlib import Path

from p2uie_edge.networks import lite

PARTS = "augment colour contrast dive examples lamps learner light maps seabed style targets"
FILES = [*(Path(__file__).with_name(f"{part}.py") for part in PARTS.split()), Path(lite.__file__)]


def _words(node: ast.AST) -> Iterator[str]:
    """Code as every Python version parses it: with no comments, docstrings, imports or layout."""
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    if not is_docstring and not isinstance(node, ast.Import | ast.ImportFrom):
        yield type(node).__name__
        yield from (repr(value) for _, value in ast.iter_fields(node) if isinstance(value, str | int | float))
        for child in ast.iter_child_nodes(node):
            yield from _words(child)


def code_hash(sources: list[bytes]) -> str:
    words = (word for source in sources for word in _words(ast.parse(source)))
    return hashlib.sha256(" ".join(words).encode()).hexdigest()[:16]


RECIPE = code_hash([path.read_bytes() for path in FILES])  # now, as a file may be edited while a run goes on
