"""Small simulated files in the formats of the benchmarks' data sets.

Most benchmark tests fit `ROW_COUNT` rows by `COLUMN_COUNT` columns, so that they share compiled
code.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

ROW_COUNT = 200
COLUMN_COUNT = 10


def simulate_rows(row_count, column_count=COLUMN_COUNT):
    """Return covariates, arms, both potential outcomes and their means. The effect is `2 + 2x₀`."""
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(row_count, column_count))).add_prefix("x")
    means = np.column_stack([x.x0, 2 + 3 * x.x0])
    return x, rng.binomial(1, expit(0.5 * x.x0)), rng.normal(means, 0.3), means


def select_factual(outcomes, t):
    return outcomes[np.arange(len(t)), t]


def write_table(path, table, **options):
    path.parent.mkdir(exist_ok=True)
    pd.DataFrame(table).to_csv(path, **{"index": False} | options)


def write_arrays(path, **arrays):
    path.parent.mkdir(exist_ok=True)
    np.savez(path, **arrays)


def write_splits(prefix, **arrays):
    """Write the first `ROW_COUNT` rows for training and the others for test, as five repeats."""
    for name, rows in {"train": slice(ROW_COUNT), "test": slice(ROW_COUNT, None)}.items():
        repeats = {key: np.stack([values[rows]] * 5, axis=-1) for key, values in arrays.items()}
        write_arrays(prefix.with_name(f"{prefix.name}.{name}.npz"), **repeats)


def write_ihdp(directory, column_count=COLUMN_COUNT):
    x, t, outcomes, means = simulate_rows(ROW_COUNT + 100, column_count)
    arrays = {"yf": select_factual(outcomes, t), "mu0": means[:, 0], "mu1": means[:, 1]}
    write_splits(directory / "ihdp/ihdp_npci_1-100", x=x, t=t, **arrays)


def write_acic2016(directory):
    x, t, outcomes, means = simulate_rows(ROW_COUNT + 802)
    draw = pd.DataFrame(np.hstack([outcomes, means]), columns=["y0", "y1", "mu0", "mu1"])
    write_table(directory / "acic2016/x.csv.gz", x)
    write_table(directory / "acic2016/zymu_1.csv.gz", draw.assign(z=t))


def write_acic2019(directory):
    x, t, outcomes, means = simulate_rows(600)
    table = x.assign(Y=select_factual(outcomes, t), A=t)
    write_table(directory / "acic2019/highDim_testdataset1.csv.gz", table)
    truth = pd.DataFrame(means, columns=["EY0", "EY1"])
    write_table(directory / "acic2019/highDim_testdataset1_cf.csv.gz", truth)


def write_jobs(directory):
    """Write a study whose outcome is its treatment plus a little noise."""
    x, t, _, _ = simulate_rows(ROW_COUNT + 100)
    y = np.random.default_rng(1).normal(t, 0.1)
    write_splits(directory / "jobs/jobs_DW_bin.new.10", x=x, t=t, yf=y, e=np.ones(len(t)))


def write_twins(directory):
    """Write pairs in which only the second twin dies."""
    counts = ["cigar", "drink", "wtgain", "gestat", "dmeduc", "nprevist"]
    columns = [f"risk{index}" for index in range(18)] + counts + ["adequacy", "pldel", "resstatb"]
    x = pd.DataFrame(np.random.default_rng(0).integers(3, size=(9200, 27)), columns=columns)
    write_table(directory / "twins/Twin_Data.csv.gz", x.assign(first=9999, second=1))


def write_star(directory):
    """Write a study whose score is twice its treatment."""
    x, t, _, _ = simulate_rows(ROW_COUNT)
    table = x.assign(teaching=np.arange(ROW_COUNT) % 10, treatment=t, score=2 * t)
    write_table(directory / "star/STAR.csv.gz", table.assign(ATE=2, image_file=""), index=True)


def write_covid(directory):
    """Write a study with an effect of 2, and one row that has no image."""
    x, t, _, _ = simulate_rows(40, 2)
    arms = {f"t_{kind}_{fraction}": t for kind in ("rand", "obs") for fraction in (0.1, 0.3, 0.5)}
    table = x.set_axis(["offset", "in_icu"], axis=1).assign(Y0=0.0, Y1=2.0, tau=2.0, **arms)
    table = table.assign(patientid=np.arange(40) // 2, has_image=np.sign(np.arange(40)))
    write_table(directory / "covid/metadata.csv.gz", table)
    write_arrays(directory / "covid/images64.npz", images=np.zeros((40, 8, 8), np.uint8))


def write_fashion(directory):
    rng = np.random.default_rng(0)
    labels = rng.integers(10, size=150)
    images = rng.integers(200, size=(10, 8, 8))[labels] + rng.integers(50, size=(150, 8, 8))
    path = directory / "fashion_mnist/fashion_mnist_10k.npz"
    write_arrays(path, images=np.uint8(images), labels=labels)


def write_tcga_and_qm9(directory, properties):
    rng = np.random.default_rng(0)
    write_arrays(directory / "tcga/tcga_rnaseq.npz", x=rng.normal(size=(600, 12)))
    molecules = pd.DataFrame(rng.normal(size=(20, len(properties))), columns=properties)
    smiles = ["C" * length for length in range(1, 21)]
    write_table(directory / "qm9/qm9_10k.csv.gz", molecules.assign(smiles=smiles))


def write_acic2017(directory):
    """Write two settings with one replication. The last column is categorical."""
    x, t, outcomes, means = simulate_rows(ROW_COUNT)
    x.iloc[:, -1] = np.arange(ROW_COUNT) % 3
    scales = np.array([[1], [2]])
    write_arrays(
        directory / "acic2017/acic2017.npz",
        x=x,
        categorical=np.arange(COLUMN_COUNT) == COLUMN_COUNT - 1,
        t=np.tile(t, (2, 1, 1)),
        y=(scales * select_factual(outcomes, t))[:, None],
        tau=scales * (means[:, 1] - means[:, 0]),
    )
