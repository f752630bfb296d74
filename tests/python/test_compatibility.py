"""Walks ONNX Runtime's public names. Each is ours too, and can be called alike, or docs/compatibility.md lists it."""

import importlib
import importlib.util
import inspect
import pkgutil
import re

import numpy as np
import onnxruntime
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as their_state

import tenspeed
from support import ROOT, ort_session, parse, session
from tenspeed.capi import onnxruntime_pybind11_state as our_state
from tenspeed.transformers.io_binding_helper import TypeHelper

PAGE = (ROOT / "docs/compatibility.md").read_text()
ROWS = re.findall(r"^\| (`.+?) \| (.+) \|$", PAGE.split("### Names that are missing")[1].split("\n#")[0], re.M)
LISTED = {name for names, _ in ROWS for name in re.findall("`(.+?)`", names)}
ABSENT = object()


def public(thing):
    return [name for name in dir(thing) if not name.startswith("_")]


def calls_of(function):
    """For each overload, (name, is required) for each parameter. A name of None may be passed only by position."""
    if inspect.isfunction(function) or inspect.ismethod(function):
        parameters = inspect.signature(function).parameters.values()
        named = [each for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
        yield [(None if each.kind == each.POSITIONAL_ONLY else each.name, each.default is each.empty) for each in named]
        return
    # pybind11 has its signatures only as text.
    overloads = re.findall(rf"^(?:\d+\. )?{function.__name__}\((.*)\) -> ", function.__doc__ or "", re.M)
    assert overloads, function
    for overload in overloads:
        parameters = re.findall(r"(\w+): ((?:(?!, \w+: ).)*)", overload)
        yield [(None if re.fullmatch(r"arg\d+|self", name) else name, " = " not in rest) for name, rest in parameters]


def takes(ours, call):
    signature = inspect.signature(ours)
    positions = list(range(len(call)))
    unnamed = [position for position in positions if call[position][0] is None]
    try:
        signature.bind(*(position for position in positions if call[position][1]))
        by_position = signature.bind(*positions)
        by_name = signature.bind(*unnamed, **{name: position for position, (name, _) in enumerate(call) if name})
    except TypeError:
        return False
    return by_position.arguments == by_name.arguments


def differences(name, theirs, ours):
    if ours is ABSENT:
        yield name
    elif hasattr(theirs, "__members__"):
        for member, value in theirs.__members__.items():
            if ours.__members__.get(member) != value.value:
                yield f"{name}.{member}"
    elif inspect.isclass(theirs):
        has_constructor = inspect.isfunction(theirs.__init__) or "__init__(" in theirs.__init__.__doc__
        for member in public(theirs) + ["__init__"] * has_constructor:
            own = getattr(ours, member, getattr(ours, "__dataclass_fields__", {}).get(member, ABSENT))
            yield from differences(f"{name}.{member}", getattr(theirs, member), own)
    elif callable(theirs) and not all(takes(ours, call) for call in calls_of(theirs)):
        yield f"{name}()"


def test_each_name_is_ours_or_listed_with_a_reason():
    found = set()
    for name in public(onnxruntime):
        if not inspect.ismodule(theirs := getattr(onnxruntime, name)):
            found.update(differences(name, theirs, getattr(tenspeed, name, ABSENT)))
    for name in public(their_state):
        if inspect.isclass(error := getattr(their_state, name)) and issubclass(error, Exception):
            found.update([] if hasattr(our_state, name) else [name])
    for module in pkgutil.iter_modules(onnxruntime.__path__):
        found.update([] if importlib.util.find_spec(f"tenspeed.{module.name}") else [f"onnxruntime.{module.name}"])
    assert found == LISTED


def test_the_walk_notices_a_signature_that_differs():
    [call] = calls_of(lambda first, second=0: None)
    assert takes(lambda first, second=1, third=2: None, call)
    for other in [lambda first: 0, lambda first, second: 0, lambda second, first=0: 0, lambda first, other=0: 0]:
        assert not takes(other, call)


@pytest.mark.parametrize("output", ["float[n,?,width] y", "float[] y", "float[n,2,3] y"])
def test_outputs_have_the_sizes_that_follow_from_the_inputs(output):
    model = parse(f"(float[5,3,2] x) => ({output}) {{ y = Transpose<perm=[0,2,1]>(x) }}")
    assert session(model).get_outputs()[0].shape == ort_session(model).get_outputs()[0].shape == [5, 2, 3]


def test_type_helper():
    opened = session(parse("(float16[1] x) => (int64[1] y) { y = Shape(x) }"))
    assert TypeHelper.get_io_numpy_type_map(opened) == {"x": np.float16, "y": np.int64}
    assert TypeHelper.get_io_onnx_type_map(opened) == {"x": 10, "y": 7}
    assert TypeHelper.get_output_type(opened, "y") == "tensor(int64)"
    with pytest.raises(ValueError, match=r"expected a tensor type .* got 'seq"):
        TypeHelper.ort_type_to_numpy_type("seq(tensor(float))")
