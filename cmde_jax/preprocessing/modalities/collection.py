"""The encoders of all modalities of a model, and the input groups that they add."""

from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from cmde_jax.data.inputs import Inputs
from cmde_jax.errors import InputError
from cmde_jax.preprocessing.encoder import Encoder, apply_encoders
from cmde_jax.preprocessing.modalities.encoder import FeatureBlocks, ModalityEncoder
from cmde_jax.preprocessing.modalities.reading import IMAGE, Modality, split_modalities

BLOCK_GROUPS = ("blocks/linear", "blocks/smooth", "blocks/cluster")
COMPONENT_COUNTS = (8, 0, 6)


@dataclass(frozen=True)
class ModalityEncoders:
    """The maps from images and embeddings to the groups `components` and `blocks`.

    Attributes:
        encoders: The encoder of each modality in use.
        scales: The inverse standard deviation of each column of `components`.
        input_count: The number of modalities in the training data, including unused ones.
        component_counts: How many leading features of each block also join the table.
        custom: The user's fitted encoders by name, which turn entries of `X` into embeddings.
    """

    encoders: tuple[ModalityEncoder, ...] = ()
    scales: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))
    input_count: int = 0
    component_counts: tuple[int, ...] = COMPONENT_COUNTS
    custom: dict[str, Encoder] = field(default_factory=dict)

    def split_inputs(self, X: Any) -> tuple[Any, list[Modality]]:
        """Apply the `custom` encoders, and return the table and the modalities of `X`."""
        return split_modalities(apply_encoders(self.custom, X), self.custom)

    def transform(self, table: Inputs, modalities: list[Modality]) -> Inputs:
        """Return `table` followed by the features of `modalities`."""
        by_name = {modality.name: modality for modality in modalities}
        if list(by_name) == [IMAGE] and self.input_count == 1:  # A single image needs no name.
            by_name = {self.encoders[0].name: modalities[0]}
        if absent := [encoder.name for encoder in self.encoders if encoder.name not in by_name]:
            raise InputError(
                f"X lacks {absent[0]!r}, which the model was fitted on. Pass X as a dict, "
                f"such as {{{absent[0]!r}: ..., 'table': ...}}."
            )
        with jax.enable_x64(False):
            return self.append_blocks(table, [e.transform(by_name[e.name]) for e in self.encoders])

    def append_blocks(self, table: Inputs, blocks: list[FeatureBlocks]) -> Inputs:
        """Return `table`, the leading components, and then the `blocks` grouped by their type."""
        groups = {
            f"{group}/{index}": block
            for group, same_type in zip(BLOCK_GROUPS, zip(*blocks, strict=True), strict=True)
            for index, block in enumerate(same_type)
        }
        components = self.select_components(blocks) * self.scales
        return table.insert(after={"components": components, **groups})

    def select_components(self, blocks: list[FeatureBlocks]) -> np.ndarray:
        """Return the leading features of every block, unscaled."""
        pairs = (zip(modality, self.component_counts, strict=True) for modality in blocks)
        return np.hstack([block[:, :count] for pair in pairs for block, count in pair])
