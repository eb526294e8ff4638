"""Finds where the user's code goes through a set, and passes that set through the builtin named `ARRANGE`."""

import ast
import dis
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType

from ..frames import is_users
from ..probe import Probe
from ..process.events import seen

ARRANGE = "_ddp_regression_arrange"
MAKES_SET = {"set", "frozenset"}
COMBINES_SETS = {"union", "intersection", "difference", "symmetric_difference"}
# Only what is sure to take a list in place of a set.
KEEPS_ORDER = {"list", "tuple", "enumerate", "zip", "iter", "map", "filter", "dict.fromkeys"}
IGNORES_ORDER = {"sorted", "len", "any", "all", "min", "max", "sum", *MAKES_SET}


def _name(node: ast.AST) -> str:
    """`x` for both `x` and `self.x`."""
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def _is_one_of(node: ast.expr, names: set[str]) -> bool:
    return (f"{_name(node.value)}.{node.attr}" if isinstance(node, ast.Attribute) else _name(node)) in names


def _nodes(tree: ast.AST, everything: bool) -> Iterator[ast.AST]:
    """Never those that Numba compiles, which could not call `ARRANGE`.

    Those whose order seems thrown away count only for `everything`: a sum may still pair a set with a list.
    """
    waiting = [tree]
    while waiting:
        node = waiting.pop()
        jitted = isinstance(node, ast.FunctionDef) and any("jit" in ast.unparse(one) for one in node.decorator_list)
        unordered = isinstance(node, ast.SetComp) or (
            isinstance(node, ast.Call) and _is_one_of(node.func, IGNORES_ORDER)
        )
        if not jitted and (everything or not unordered):
            waiting += reversed(list(ast.iter_child_nodes(node)))
            yield node


def _is_set(node: ast.expr, names: set[str]) -> bool:
    if isinstance(node, ast.BinOp):
        return _is_set(node.left, names) or _is_set(node.right, names)
    if isinstance(node, ast.Call):
        return _name(node.func) in MAKES_SET | COMBINES_SETS
    return isinstance(node, ast.Set | ast.SetComp) or _name(node) in names


def _names_of_sets(nodes: list[ast.AST]) -> set[str]:
    names: set[str] = set()
    for node in nodes:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value and _is_set(node.value, names):
            names.update(filter(None, map(_name, node.targets if isinstance(node, ast.Assign) else [node.target])))
    return names


def _rewrite(tree: ast.AST, everything: bool) -> bool:
    """Whether it changed anything."""
    nodes = list(_nodes(tree, everything))
    names, changed = _names_of_sets(nodes), False

    def arranged(node: ast.expr) -> ast.expr:
        nonlocal changed
        if isinstance(node, ast.Starred) or not (everything or _is_set(node, names)):
            return node
        changed = True
        return ast.copy_location(ast.Call(ast.copy_location(ast.Name(ARRANGE, ast.Load()), node), [node], []), node)

    for node in nodes:
        if isinstance(node, ast.For | ast.comprehension):
            node.iter = arranged(node.iter)
        elif isinstance(node, ast.Starred) and isinstance(node.ctx, ast.Load):
            node.value = arranged(node.value)
        elif isinstance(node, ast.Call) and _is_one_of(node.func, KEEPS_ORDER):
            node.args = list(map(arranged, node.args))
    return changed


def _builds_set(code: CodeType) -> bool:
    """Far quicker than reading the syntax tree, and false for most files."""
    inner = (_builds_set(one) if isinstance(one, CodeType) else isinstance(one, frozenset) for one in code.co_consts)
    return not MAKES_SET.isdisjoint(code.co_names) or dis.opmap["BUILD_SET"] in code.co_code[::2] or any(inner)


def with_sets_arranged(code: CodeType, probe: Probe) -> CodeType:
    everything = probe.sets == "apart_in_every_file"
    if probe.sets == "as_written" or not is_users(code.co_filename) or not (everything or _builds_set(code)):
        return code
    with suppress(RecursionError):  # A very long expression is a very deep tree.
        tree = ast.parse(Path(code.co_filename).read_bytes(), code.co_filename)
        if _rewrite(tree, everything):
            seen.add("sets_rewritten")
            return compile(tree, code.co_filename, "exec", dont_inherit=True)
    return code
