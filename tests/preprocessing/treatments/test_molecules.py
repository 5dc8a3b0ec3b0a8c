"""Tests that different molecules have different features, and that equal ones are merged."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from rdkit import Chem
from scipy.spatial.distance import pdist

from cmde_jax import SIN, InputError, InputWarning, load
from tests.preprocessing.treatments.helpers import (
    DISTINCT_MOLECULES,
    R_ALANINE,
    S_ALANINE,
    encode_column,
    label_equal_rows,
    read_column,
)


def test_molecule_features_distinguish_isotopes_stereoisomers_radicals_and_salts():
    assert pdist(encode_column(DISTINCT_MOLECULES)).min() > 0.01


def test_molecule_graph_is_invariant_to_notation():
    for smiles in DISTINCT_MOLECULES:
        molecule = Chem.MolFromSmiles(smiles)
        variants = Chem.MolToRandomSmilesVect(molecule, 8, randomSeed=1)
        assert len(read_column([smiles, molecule, Chem.AddHs(molecule), *variants]).distinct) == 1
    assert len(read_column(["CC(C)O", "C[C@H](C)O", "[CH3:1][C@@H]([CH3:2])O"]).distinct) == 1
    smiles = ["OCC", " CCO ", "[H]OCC", "COC", "c1ccccc1", "C1=CC=CC=C1", "C1CCCCC1"]
    assert label_equal_rows(smiles) == [0, 0, 0, 1, 2, 2, 3]


@pytest.mark.parametrize(
    ("smiles", "message"),
    [
        ("C1CC", "'C1CC', which is not a valid SMILES"),
        ("C CO", "'C CO', which is not a valid SMILES"),
        ("Cl[Pt@SP1](Cl)([NH3])[NH3]", "non-tetrahedral stereocentre on Pt"),
        ("CC=[C@]=CC", "non-tetrahedral stereocentre on C"),
        ("C[C@H](N)O |&1:1|", "AND or OR stereo group"),
    ],
)
def test_molecule_graph_rejects_invalid_or_unsupported_smiles(smiles, message):
    with pytest.raises(InputError, match=f"Row 2 of T .*{message}"):
        read_column(["CCO", smiles])


@pytest.mark.integration
def test_sin_learns_different_effects_of_isomers_and_isotopes(tmp_path):
    rng = np.random.default_rng(0)
    molecules = np.array([R_ALANINE, S_ALANINE, "CI", "C[131I]", "C/C=C/C", "C/C=C\\C"])
    effects = np.array([0, 2, 1, -1, 0, 3])
    x = rng.normal(size=(120, 1))
    indices = np.arange(120) % 6
    y = x[:, 0] + effects[indices] + 0.3 * rng.normal(size=120)
    SIN().fit(y, molecules[indices], X=x).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert_allclose(model.effect(x[:1], molecules[::2], molecules[1::2]), [2, -2, 3], atol=0.4)
    with pytest.warns(InputWarning, match=r"Row 1 of T1 .* isotope 'isotope I123'"):
        unseen = model.effects(x[:1], T0="CI", T1=["C[123I]", "C[131I]"])
    widths = unseen.upper - unseen.lower
    assert widths[0] > 2 * 1.96 * effects.std() > 3 * widths[1]
    assert_allclose(unseen[1:], model.effects(x[:1], T0="CI", T1="C[131I]"), atol=1e-4)
