"""The text of the HTML report. The fits have equal shapes, so that they share compiled code."""

import base64
import re
from html.parser import HTMLParser
from typing import NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from cmde_jax import CMDE, evaluation
from cmde_jax.data.simulate import clinic
from cmde_jax.evaluation import Goal

pytestmark = pytest.mark.integration

STUDY = clinic(400, seed=2)
X, T, Y, _ = STUDY
MARKUP_NAME = "<script>alert(1)</script> $a_$ 年齢"
DIRECTIONAL_WORDS = re.compile(r"\b(benefit|gain|help|improv|harm|whom to treat)", re.IGNORECASE)


@pytest.fixture(scope="module")
def estimator():
    table = X.rename(columns={"age": MARKUP_NAME})
    return CMDE().fit(pd.Series(Y, name="<b>y"), pd.Series(T, name="drug"), X=table)


@pytest.fixture(scope="module")
def held_out(estimator):
    return evaluation.held_out(estimator)


@pytest.fixture
def cached_estimator(estimator, held_out, monkeypatch):
    """Return the estimator, with `held_out` patched so that the tests share its two fits."""
    monkeypatch.setattr(evaluation, "held_out", lambda _: held_out)
    return estimator


class RenderedReport(NamedTuple):
    """The tag names of a report, its text, and the source of its SVG images."""

    tags: set[str]
    text: str
    images: list[str]


class ReportParser(HTMLParser):
    """Collects the tag names, the text fragments and the decoded images of a page."""

    def __init__(self):
        super().__init__()
        self.tags = set()
        self.fragments = []
        self.images = []

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag == "img":
            _, encoded_image = dict(attrs)["src"].split("base64,")
            self.images.append(base64.b64decode(encoded_image).decode())

    def handle_data(self, data):
        self.fragments.append(data)


def render_report(estimator, directory, **options):
    path = directory / "report.html"
    estimator.report(path, **options)
    parser = ReportParser()
    parser.feed(path.read_text(encoding="utf-8"))
    return RenderedReport(parser.tags, " ".join("".join(parser.fragments).split()), parser.images)


@pytest.fixture(scope="module")
def report(estimator, held_out, tmp_path_factory):
    with mock.patch.object(evaluation, "held_out", return_value=held_out):
        return render_report(estimator, tmp_path_factory.mktemp("report"), goal=Goal())


def test_report_states_average_effect_and_heterogeneity(report):
    assert "drug = 1 raises <b>y on average" in report.text
    assert f"differs between units, most of all with {MARKUP_NAME}" in report.text
    assert "for the population that the rows were drawn from" in report.text


def test_report_escapes_names(report):
    assert not {"script", "b", "link", "a"} & report.tags
    assert any("$a_$" in image for image in report.images)
    assert not any("<script" in image for image in report.images)


def test_report_has_no_policy_without_a_goal(cached_estimator, tmp_path):
    report = render_report(cached_estimator, tmp_path)
    assert not DIRECTIONAL_WORDS.search(" ".join([report.text, *report.images]))
    assert "--worth -1" in report.text


def test_report_shows_only_the_fraction_treated_by_the_printed_tree(cached_estimator, tmp_path):
    goal = Goal(worth=10, costs=45)
    table = X.rename(columns={"age": MARKUP_NAME})
    fraction = evaluation.policy_tree(cached_estimator, goal).predict(table).mean()
    text = render_report(cached_estimator, tmp_path, goal=goal).text
    assert f"treat {fraction:.0%} of the rows, at a mean cost of {45 * fraction:.1f}" in text
    validation = text[text.index("Does targeting") : text.index("Do the predictions")]
    assert "%" not in validation
    assert "tree" not in validation


def test_report_states_no_heterogeneity_without_a_direction(tmp_path):
    y = Y - T * (STUDY.effect - 2)
    text = render_report(CMDE().fit(y, T, X=X), tmp_path).text
    assert "shows no heterogeneity" in text
    assert not DIRECTIONAL_WORDS.search(text)


def test_report_formats_unbounded_risk_ratios(tmp_path, monkeypatch):
    estimator = CMDE().fit(np.median(Y) < Y, np.arange(len(Y)) % 4)
    summary = estimator.summary().assign(
        risk_ratio=[np.inf, np.nan, 0],
        risk_ratio_lower=[2.314, 0, 0],
        risk_ratio_upper=[np.inf, np.inf, 0.4],
    )
    monkeypatch.setattr(estimator, "summary", lambda: summary)
    text = render_report(estimator, tmp_path).text
    for expected in ("∞ (2.31 to ∞)", "undefined (0 to ∞)", "0 (0 to 0.400)", "no upper bound"):
        assert expected in text
