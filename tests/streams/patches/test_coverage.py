"""A patch that its library no longer heeds would fail silently, so a test names each with the marker `covers`."""

import ast
import importlib
from pathlib import Path

from unskew.streams import patches

LIBRARIES = ("faust", "aiokafka", "mode")


def nodes(tree, kind):
    return [node for node in ast.walk(tree) if isinstance(node, kind)]


def overrides(definition, ours):
    """The methods and class attributes that a base class from a library has too."""
    bases = [base for base in ours.__mro__ if base.__module__.startswith(LIBRARIES)]
    for member in definition.body:
        targets = member.targets if isinstance(member, ast.Assign) else [getattr(member, "target", None)]
        for name in [member.name] if hasattr(member, "name") else [ast.unparse(one) for one in targets if one]:
            if name in vars(ours) and any(name in vars(base) for base in bases):
                yield f"{definition.name}.{name}"


def assignments(definition):
    """The attributes that its methods set on anything but their own object."""
    for method in nodes(definition, ast.FunctionDef | ast.AsyncFunctionDef):
        for target in nodes(method, ast.Attribute):
            if isinstance(target.ctx, ast.Store) and ast.unparse(target.value) != "self":
                yield f"{definition.name}.{method.name} sets {target.attr}"


def test_each_patch_is_named_by_a_test():
    found, named = set(), set()
    for path in Path(patches.__file__).parent.glob("[!_]*.py"):
        module = importlib.import_module(f"{patches.__name__}.{path.stem}")
        for definition in nodes(ast.parse(path.read_text()), ast.ClassDef):
            found.update(overrides(definition, getattr(module, definition.name)), assignments(definition))
    for path in Path(__file__).parent.glob("test_*.py"):
        for call in nodes(ast.parse(path.read_text()), ast.Call):
            if ast.unparse(call.func) == "pytest.mark.covers":
                named.update(map(ast.literal_eval, call.args))
    assert found == named
