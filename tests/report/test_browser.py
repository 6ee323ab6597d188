import numpy as np
import pandas as pd
import pytest

import survscore as ss
from tests.oracles import NASTY, at_thresholds, paper_table

ENTER = """patients => patients.map(patient => {
  for (const field of document.querySelectorAll("[name]")) {
    const text = patient[field.name], box = document.getElementById(field.id + "-missing");
    if (box) box.checked = text === null;
    field.value = field.options
      ? [...field.options].find(option => option.text === (text ?? "Not known")).value
      : text ?? "";
    field.dispatchEvent(new Event("input", {bubbles: true}));
  }
  return [...document.querySelectorAll("#total, #group, .survival")]
    .map(cell => cell.innerText.replace(" (few patients)", ""));
})"""


def assert_agrees(page, fit, table):
    typed = table.astype(object).map(lambda value: None if pd.isna(value) else str(value))
    shown = page.evaluate(ENTER, typed.to_dict("records"))
    expected = [
        [str(points), str(group), *(f"{value:.1%}" for value in survival)]
        for points, group, *survival in fit.predict(table).itertuples(index=False)
    ]
    assert shown == expected and len({row[0] for row in shown}) > 3


@pytest.mark.parametrize("name", ["icsc_fit", "pairs_fit"])
def test_the_calculator_equals_predict(request, opened, tmp_path, external, name):
    fit = request.getfixturevalue(name)
    table = at_thresholds(fit, external[::2])
    table = table[table["hormon"].isin([0, 1]) & table["meno"].isin([0, 1]) & (table["nodes"] >= 0)]
    table = table.astype({"hormon": int, "meno": int})
    assert_agrees(opened(fit.calculator(tmp_path / "score.html")), fit, table)


def test_expressions_missing_rows_and_the_survival_direction(opened, tmp_path):
    data = ss.datasets.simulate(600)
    data["marker"] = data["marker"].mask(data.index % 7 == 0)
    terms = [
        "log(marker)",
        "cuts(I(age / 100 + 0.1), [0.7, 0.8])",
        'I(nodes >= 4 & stage != "I" | !(age < 80))',
        'I(stage %in% c("III"))',
        "factor(pmin(nodes, 2))",
        "I(sqrt(abs(-noise1))^3 - floor(exp(noise2 / 50)))",
    ]
    formula = "Surv(time, event) ~ " + " + ".join(f"keep({term})" for term in terms)
    fit = ss.fit_ics(formula, data, method="pairs", missing="category", direction="survival", cv=3)
    assert_agrees(opened(fit.calculator(tmp_path / "score.html")), fit, data[:300])


def test_codes_with_leading_zeros(opened, tmp_path):
    data = ss.datasets.simulate(600)
    data["site"] = data["stage"].map({"I": "001", "II": "020", "III": "300"})
    data["ward"] = np.where(data["nodes"] >= 4, "02", "01")
    formula = "Surv(time, event) ~ age + keep(factor(site)) + keep(factor(ward))"
    fit = ss.fit_ics(formula, data, method="pairs", cv=3)
    assert_agrees(opened(fit.calculator(tmp_path / "score.html")), fit, data[:100])


def test_a_typed_in_score(opened, tmp_path, external):
    card = ss.Scorecard.from_frame(paper_table(), direction="survival")
    data = external.assign(
        pr=np.where(external["pgr"] > 9, "positive", "negative"), her2="positive"
    )
    fit = ss.fit_groups("Surv(years, event)", data, score=card)
    assert_agrees(opened(fit.calculator(tmp_path / "score.html")), fit, data[::4])


def test_by_keyboard_and_nothing_shows_until_every_input_is_valid(opened, tmp_path, nasty):
    fit, new = nasty
    path = fit.calculator(tmp_path / "score.html", title=NASTY[1])
    page = opened(path)
    for keys in ("70", "5", "1.5", "II"):
        assert page.is_hidden("#result")
        page.keyboard.press("Tab")
        page.keyboard.type(keys)
    patient = dict(zip(new.columns[2:], (70, 5, 1.5, "II"), strict=True))
    assert page.inner_text("#total") == str(fit.predict(patient)["points"].item())
    text = page.inner_text("body")
    assert all(word in text for word in NASTY) and "1,000 patients" in text and "35 to 84" in text
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    for wrong in ("", "seventy", "1,000", "7 0", "1e999"):
        page.fill("#input-0", wrong)
        assert page.is_hidden("#result")
    assert path.stat().st_size < 20_000


def test_the_report_loads_cleanly(opened, tmp_path, nasty):
    fit, new = nasty
    page = opened(fit.report(tmp_path / "report.html", validation=new, bootstrap=2, title=NASTY[1]))
    assert all(word in page.inner_text("body") for word in NASTY)
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) == 8 and min(widths) > 0
