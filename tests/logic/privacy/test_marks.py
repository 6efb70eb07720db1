"""Every string field of a result says what it holds, and privacy goes by that alone."""

from typing import Annotated, Literal, get_args, get_origin

import pytest
from msgspec import Struct, structs
from msgspec.structs import replace

from buildcheck.model import marks
from buildcheck.privacy import strings
from buildcheck.render.schemas import SHIPPED
from tests.logic.privacy.test_privacy import failing, leaked, scrubbed, shared
from tests.logic.simulation import HOST

KNOWN = [alias for alias in vars(marks).values() if get_origin(alias) is Annotated]


def types_in(annotation):
    if get_origin(annotation) in (None, Annotated, Literal):
        return [annotation]
    return [each for part in get_args(annotation) for each in types_in(part)]


def badly_marked(record):
    """Name each field, at any depth, that has a bare `str`, an unknown mark or two marks."""
    for field in structs.fields(record):
        types, found = types_in(field.type), strings.marks_in(field.type)
        if str in types or len(found) > 1 or not found.issubset(KNOWN):
            yield f"{record.__name__}.{field.name}"
        for inner in types:
            if isinstance(inner, type) and issubclass(inner, Struct):
                yield from badly_marked(inner)


@pytest.mark.parametrize("result", SHIPPED.values())
def test_every_string_field_of_a_result_has_one_mark(result):
    assert set(badly_marked(result)) == set()


class Inner(Struct):
    bare: tuple[str, ...] = ()
    bare_key: dict[str, marks.Foreign] = {}
    two: dict[marks.Code, marks.Foreign] = {}
    unknown: Annotated[str, "new"] = ""


class Outer(Struct):
    inner: Inner | None = None
    marked: tuple[marks.Advice | None, ...] = ()
    choice: Literal["a", "b"] = "a"


def test_a_missing_or_unclear_mark_is_noticed():
    wanted = ["Inner.bare", "Inner.bare_key", "Inner.two", "Inner.unknown"]
    assert list(badly_marked(Outer)) == wanted


def test_a_string_without_a_mark_counts_as_foreign():
    found = dict(strings.collected(Outer(Inner(bare=("x",)), marked=("y", None))))
    assert (found["x"].mark, found["y"].mark) == (marks.Foreign, marks.Advice)
    assert "a" not in found


@pytest.mark.parametrize("field", ["variables", "build_options", "framework_facts"])
def test_a_value_under_a_secrets_name_is_removed_from_any_table(field):
    clean = scrubbed(failing("x", **{field: {"HUB_TOKEN": "canary42", "USE_S3": "1"}}), [])
    assert getattr(clean.target, field) == {"HUB_TOKEN": "[secret]", "USE_S3": "1"}


def test_a_host_that_is_named_after_its_cpu_leaves_the_model_whole():
    host = replace(HOST, name="epyc", cpu_model="AMD EPYC 7763")
    hidden = shared(failing("on epyc", host=host)).target
    assert (hidden.host.name, hidden.failure.message) == ("[host1]", "on [host1]")
    assert hidden.host.cpu_model == "AMD EPYC 7763"


def test_the_references_own_names_are_hidden_too():
    private = failing("x", installed_as="mxnet-zorg==1.9.1", build_options={"LIBS": "-lplugh"})
    result = replace(failing("x"), reference=private.target)
    assert leaked(result, "zorg plugh") == ["zorg", "plugh"]
    assert leaked(shared(result), "zorg plugh") == []
