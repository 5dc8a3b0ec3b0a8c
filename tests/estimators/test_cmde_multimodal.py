"""`CMDE` on images and embeddings beside a table, in Python and on the command line."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from cmde_jax import CMDE, InputError, load
from cmde_jax.cli import main
from cmde_jax.data.simulate import shapes
from tests.estimators.assertions import (
    assert_bounds_agree,
    assert_calibrated,
    assert_nominal_coverage,
    assert_width,
    compute_rms,
)
from tests.estimators.studies import ROW_COUNT

pytestmark = pytest.mark.integration
X, T, Y, _ = shapes(ROW_COUNT, seed=0)
NEW = shapes(200, seed=100)


def run_fit_command(data_path, output_directory):
    options = f"--treatment t --outcome y --image-column scan --out {output_directory}"
    return main(f"fit {data_path} {options}".split())


@pytest.fixture(scope="module")
def study_directory(tmp_path_factory):
    """Return a directory with image files, their table, and the results of `cmde fit` in `out`."""
    directory = tmp_path_factory.mktemp("study")
    (directory / "scans").mkdir()
    for row, image in enumerate(X["image"]):
        Image.fromarray(image).save(directory / f"scans/{row}.png")
    table = X["table"].assign(scan=[f"scans\\{row}.png" for row in range(ROW_COUNT)], t=T, y=Y)
    table.to_csv(directory / "data.csv", index=False)
    assert run_fit_command(directory / "data.csv", directory / "out") == 0
    return directory


@pytest.fixture(scope="module")
def estimators(study_directory):
    return {
        "ensemble": load(study_directory / "out/model.npz"),
        "exact": CMDE(engine="exact").fit(Y, T, X=X),
        "table": CMDE().fit(Y, T, X=X["table"]),
    }


def test_images_remove_confounding_and_give_calibrated_intervals(estimators):
    studies = [shapes(ROW_COUNT, seed=seed) for seed in range(1, 4)]
    models = [
        estimators["ensemble"],
        *(CMDE().fit(study.Y, study.T, X=study.X) for study in studies),
    ]
    assert [len(model.modalities_) for model in models] == [1] * len(models)
    bounds = np.stack([model.effect_interval(NEW.X) for model in models], axis=1)
    ate_bounds = np.transpose([model.ate_interval(NEW.X, population=False) for model in models])
    baseline_error = min(
        NEW.effect.std(), compute_rms(estimators["table"].effect(NEW.X) - NEW.effect)
    )
    assert compute_rms(bounds.mean(axis=0) - NEW.effect) < 0.4 * baseline_error
    assert_nominal_coverage(ate_bounds, NEW.effect.mean())
    assert_width(ate_bounds, np.sqrt(4.7 / ROW_COUNT))  # The mean of 1 / (e (1 - e)) is 4.7.
    assert ate_bounds[1].max() < estimators["table"].ate()
    assert_calibrated(bounds, NEW.effect)


def test_ensemble_intervals_agree_with_the_exact_engine(estimators):
    for method in (CMDE.effect_interval, CMDE.ate_interval):
        assert_bounds_agree(*(method(estimators[name], NEW.X) for name in ("ensemble", "exact")))


@pytest.mark.parametrize("engine", ["exact", "ensemble"])
def test_loaded_model_predicts_one_float_image_as_in_a_batch(estimators, engine, tmp_path):
    estimators[engine].save(tmp_path / "model")
    row = {"table": NEW.X["table"].iloc[[7]], "image": NEW.X["image"][[7]] / 255}
    batch = np.array(estimators[engine].effect_interval(NEW.X))
    assert_allclose(load(tmp_path / "model").effect_interval(row), batch[:, [7]], atol=1e-3)


@pytest.mark.parametrize(
    ("engine", "rows", "message"),
    [
        ("ensemble", NEW.X["table"], "X lacks 'scan'"),
        ("ensemble", {"table": NEW.X["table"], "scan": np.ones((200, 3))}, "fitted on images"),
        ("ensemble", NEW.X | {"image": np.ones((200, 3))}, "an image for each row"),
        ("ensemble", NEW.X["image"], r"X has 0 column\(s\), but the model was fitted on 1"),
    ],
    ids=["no images", "embedding for images", "flat images", "no table"],
)
def test_effect_requires_the_inputs_of_the_fit(estimators, engine, rows, message):
    with pytest.raises(InputError, match=message):
        estimators[engine].effect(rows)


def test_fit_ignores_uninformative_modalities(estimators):
    noise = np.random.default_rng(0).normal(size=(ROW_COUNT, 30))
    uninformative = {"image": X["image"][::-1], "noise": noise, "blank": 0 * X["image"]}
    model = CMDE().fit(Y, T, X=X | uninformative)
    assert model.modalities_ == ()
    assert_array_equal(model.effect(NEW.X), estimators["table"].effect(NEW.X["table"]))


def test_fit_on_an_embedding_without_a_table_beats_the_best_constant():
    def embed_images(images):
        return {"embedding": np.sort(images.reshape(len(images), -1), axis=1)[:, ::4]}

    effect = CMDE().fit(Y, T, X=embed_images(X["image"])).effect(embed_images(NEW.X["image"]))
    assert compute_rms(effect - NEW.effect) < 0.8 * NEW.effect.std()


def test_predict_command_reads_the_image_column(study_directory, monkeypatch):
    monkeypatch.chdir(study_directory)
    summary = json.loads((study_directory / "out/summary.json").read_text("utf-8"))
    assert summary["covariates"] == ["age", "scan"]
    pd.read_csv("data.csv").head(3).to_csv("new.csv", index=False)
    assert main(["predict", "out", "new.csv", "--out", "predicted.csv"]) == 0
    predicted, expected = pd.read_csv("predicted.csv"), pd.read_csv("out/effects.csv")
    assert_allclose(predicted.iloc[:, -3:], expected.iloc[:3, -3:], atol=1e-4)


def test_fit_command_rejects_a_missing_image_file_in_a_dropped_row(study_directory, capsys):
    table = pd.read_csv(study_directory / "data.csv")
    table.loc[[2, 40], "y"] = None
    table.loc[40, "scan"] = "scans/missing.png"
    table.to_csv(study_directory / "invalid.csv", index=False)
    assert run_fit_command(study_directory / "invalid.csv", study_directory / "failed") == 2
    assert "Row 41 of column 'scan'" in capsys.readouterr().err
    assert not (study_directory / "failed").exists()
