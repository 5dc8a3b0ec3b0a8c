"""The model file: a NumPy archive of arrays, with a JSON manifest. Loading it runs no code.

The file holds the drawn priors and every tunable constant that prediction reads, so it predicts the
same after the defaults change.
"""

import copyreg
import hashlib
import json
import os
import zlib
from collections.abc import Callable
from typing import Any
from zipfile import BadZipFile

import jax
import numpy as np

from cmde_jax._utils.files import write_atomically
from cmde_jax.causal.arm_model import ArmModel
from cmde_jax.causal.structured_model import StructuredModel
from cmde_jax.errors import InputError
from cmde_jax.io.migrations import migrate_instance
from cmde_jax.io.schema import SCHEMAS

FORMAT = "cmde_jax"
VERSION = 4
DECODING_ERRORS = BadZipFile, zlib.error, EOFError, AttributeError, KeyError, TypeError, ValueError


def write_model(path: str | os.PathLike[str], settings: dict[str, Any], model: Any) -> None:
    """Write an estimator's constructor `settings` and its fitted `model`, atomically."""
    arrays: dict[str, Any] = {}
    content = _encode_value((settings, model), arrays)
    if others := [value for value in arrays.values() if not isinstance(value, np.ndarray)]:
        raise InputError(
            f"A model file cannot hold this {type(others[0]).__name__}. Use a type that "
            "cmde_jax.io.schema.register_type accepts, or pickle the estimator."
        )
    manifest = json.dumps({"format": FORMAT, "version": VERSION, "content": content})
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, allow_pickle=False, manifest=np.bytes_(manifest), **arrays)


def read_model(path: str | os.PathLike[str]) -> tuple[dict[str, Any], Any]:
    """Return the settings and the model in a file of any format up to `VERSION`."""
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as archive:
            manifest = json.loads(archive["manifest"].item())
            if manifest["format"] == FORMAT and manifest["version"] > VERSION:
                raise InputError(
                    f"{path} has format version {manifest['version']}, and this cmde_jax reads "
                    f"up to {VERSION}. Upgrade cmde_jax."
                )
            build = _build_instance if manifest["version"] >= 3 else migrate_instance
            settings, model = _decode_tree(manifest["content"], dict(archive), build)
            return settings, model
    except InputError:
        raise
    except DECODING_ERRORS as error:
        raise InputError(
            f"{path} is not a cmde_jax model, or it is damaged. Copy it again, or fit it again."
        ) from error


def _encode_value(value: Any, arrays: dict[str, Any]) -> Any:
    """Return a JSON tree. Arrays are added to `arrays`, where equal ones are stored once."""
    if isinstance(value, np.ndarray | jax.Array):
        array = np.asarray(value)
        name = hashlib.sha256(f"{array.dtype}{array.shape}".encode() + array.tobytes()).hexdigest()
        arrays[name] = array
        return {"numpy" if isinstance(value, np.ndarray) else "jax": name}
    if schema := next((s for s in SCHEMAS.values() if s.type is type(value)), None):
        fields = {tag: getattr(value, name) for tag, name in schema.attributes.items()}
        return {schema.tag: {tag: _encode_value(item, arrays) for tag, item in fields.items()}}
    if type(value) is dict and all(isinstance(key, str) for key in value):
        return {"dict": {key: _encode_value(item, arrays) for key, item in value.items()}}
    if type(value) in (tuple, list):
        return [_encode_value(item, arrays) for item in value]
    if isinstance(value, np.generic | str | int | float | None):
        return value.item() if isinstance(value, np.generic) else value
    arrays[name := str(id(value))] = value  # Only a pickle can hold it.
    return {"numpy": name}


def _decode_tree(content: Any, arrays: dict[str, Any], build: Callable[..., Any]) -> Any:
    with jax.enable_x64(True):
        return _decode_node(content, arrays, build)


def _decode_node(node: Any, arrays: dict[str, np.ndarray], build: Callable[..., Any]) -> Any:
    """Invert `_encode_value`. `build` maps a type's tag and its decoded fields to an instance."""
    if isinstance(node, list):
        return tuple(_decode_node(item, arrays, build) for item in node)
    if not isinstance(node, dict):
        return node
    [(tag, content)] = node.items()
    if tag in ("numpy", "jax"):
        return arrays[content] if tag == "numpy" else jax.device_put(arrays[content])
    fields = {name: _decode_node(item, arrays, build) for name, item in content.items()}
    return fields if tag == "dict" else build(tag, fields)


def _build_instance(tag: str, fields: dict[str, Any]) -> Any:
    if tag not in SCHEMAS:
        raise InputError(
            f"The model holds the type {tag!r}, which is not registered. Call "
            "cmde_jax.io.schema.register_type for it before loading."
        )
    return SCHEMAS[tag].build_instance(fields)


def _reduce_model(model: Any) -> tuple[Callable[..., Any], tuple]:
    """Pickle in the file's encoding, because JAX's own would round float64 arrays to float32."""
    arrays: dict[str, Any] = {}
    return _decode_tree, (_encode_value(model, arrays), arrays, _build_instance)


copyreg.pickle(ArmModel, _reduce_model)
copyreg.pickle(StructuredModel, _reduce_model)
