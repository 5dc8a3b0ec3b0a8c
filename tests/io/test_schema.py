"""The tags of the model file."""

import dataclasses
import functools

import pytest

from cmde_jax import InputError
from cmde_jax.io import schema
from cmde_jax.io.serialization import read_model, write_model
from tests.io.models import DIRECTORY

make_class = functools.partial(dataclasses.make_dataclass, frozen=True)


@pytest.fixture
def schemas():
    """Remove the types that a test registers."""
    original = dict(schema.SCHEMAS)
    yield schema.SCHEMAS
    schema.SCHEMAS.clear()
    schema.SCHEMAS.update(original)


def test_released_tags_keep_their_fields_in_order():
    for line in (DIRECTORY / "tags.txt").read_text("utf-8").splitlines():
        tag, *fields = line.split()
        assert list(schema.SCHEMAS[tag].attributes)[: len(fields)] == fields


def test_file_survives_renaming_a_class_and_its_fields(schemas, tmp_path):
    old = make_class("Old", ["a", "b"])
    new = make_class("New", ["first", "second"])
    schema.register_type(old, "test.pair", "x y")
    write_model(tmp_path / "model.npz", {}, old(1, (2.5, "text")))
    schema.register_type(new, "test.pair", "x y")
    assert read_model(tmp_path / "model.npz") == ({}, new(1, (2.5, "text")))


def test_unregistered_type_is_named_on_writing_and_on_reading(schemas, tmp_path):
    value = make_class("Custom", [])()
    with pytest.raises(InputError, match=r"cannot hold this Custom.*register_type"):
        write_model(tmp_path / "model.npz", {}, value)
    schema.register_type(type(value), "test.custom")
    write_model(tmp_path / "model.npz", {}, value)
    del schemas["test.custom"]
    with pytest.raises(InputError, match=r"'test\.custom', which is not registered"):
        read_model(tmp_path / "model.npz")


@pytest.mark.parametrize("tag", ["dense", "dict", "numpy"])
def test_register_type_rejects_a_reserved_tag(tag):
    with pytest.raises(ValueError, match="is reserved"):
        schema.register_type(make_class("Custom", []), tag)


@pytest.mark.parametrize("field_tags", ["a", "a,b", "a a", "a b c"])
def test_register_type_requires_one_tag_for_each_field(field_tags):
    with pytest.raises(ValueError, match="one distinct tag for each"):
        schema.register_type(make_class("Pair", ["a", "b"]), "test.pair", field_tags)


def test_register_type_rejects_a_class_whose_fields_may_omit_state():
    derived = ("a", int, dataclasses.field(init=False))
    for cls in (make_class("Mutable", [], frozen=False), make_class("Derived", [derived]), dict):
        with pytest.raises(ValueError, match="frozen dataclass"):
            schema.register_type(cls, "test.state")


def test_write_model_rejects_keys_that_json_would_convert_to_text(tmp_path):
    with pytest.raises(InputError, match="cannot hold this dict"):
        write_model(tmp_path / "model.npz", {}, {1: 2.0})
