import numpy as np
import pandas as pd
import pytest

import survscore as ss
from tests.oracles import SIMULATED


@pytest.fixture
def fit(fitter, data):
    return fitter(SIMULATED, data)


@pytest.mark.parametrize("action", ["predict", "validate"])
def test_an_unseen_level_a_missing_column_and_a_changed_type(fit, new, action):
    for table, message in [
        (new.replace({"stage": {"I": "IV"}}), "'stage' has 'IV'"),
        (new.drop(columns="age"), "no column 'age'"),
        (new.assign(age=new["stage"]), "'age' is needed as numbers"),
        (new.assign(stage=new["age"]), "'stage' has"),
    ]:
        with pytest.raises(ss.SurvscoreError, match=message):
            getattr(fit, action)(table)


def test_levels_match_by_value(fitter, data, new):
    data, new = (t.assign(stage=t["stage"].str.len()) for t in (data, new))
    fit = fitter(SIMULATED, data.astype({"stage": "category"}))
    expected = fit.predict(new)
    assert expected.groupby(new["stage"])["group"].mean().idxmax() == 3
    for stage in (
        new["stage"] * 1.0,
        new["stage"].astype(str),
        pd.Categorical(new["stage"], [3, 1, 2]),
    ):
        pd.testing.assert_frame_equal(fit.predict(new.assign(stage=stage)), expected)


@pytest.mark.parametrize("by", ["group", "points"])
def test_a_row_never_depends_on_the_others(fit, new, by):
    new = new.drop(columns=["time", "status"])
    whole = fit.predict(new, by=by)
    for k in range(8):
        for one in (new.iloc[[k]], new.iloc[k], new.iloc[k].to_dict()):
            assert (
                fit.predict(one, by=by).to_numpy().tolist() == whole[k : k + 1].to_numpy().tolist()
            )
    pd.testing.assert_frame_equal(fit.predict(new[:0], by=by), whole[:0])


def test_values_beyond_the_training_range(fit, new):
    with pytest.warns(ss.SurvscoreWarning, match="far outside"):
        said = fit.predict(new.assign(age=1500, nodes=1000, marker=0, stage="III"))
    assert (said["group"] == len(fit.groups)).all() and said.notna().all().all()
    assert "outside the development range" in str(fit.validate(new.assign(age=new["age"] * 12)))


def test_a_row_with_a_missing_value_stays_even_under_a_repeated_index(fit, new):
    expected = fit.predict(new)
    holed = new.assign(age=new["age"].mask(new.index == 3)).set_axis(new.index % 2)
    said = fit.predict(holed)
    assert said.index.equals(holed.index) and said.iloc[3].isna().all()
    pd.testing.assert_frame_equal(said.set_axis(new.index).drop(3), expected.drop(3))


def test_a_column_that_the_score_does_not_use_may_be_missing_or_absent(data, new):
    fit = ss.fit_ics(SIMULATED, data, max_steps=1)
    used = new[list(set(fit.points["variable"]))]
    for table in (used, used.reindex(columns=new.columns)):
        pd.testing.assert_frame_equal(fit.predict(table), fit.predict(new))


@pytest.mark.parametrize("by", ["group", "points"])
def test_a_time_beyond_follow_up_is_missing(fit, new, by):
    with pytest.warns(ss.SurvscoreWarning, match="beyond the follow-up"):
        said = fit.predict(new, [1, 500], by=by)
    assert said["survival_500"].isna().all() and said["survival_1"].notna().all()
    late = fit.validate(new, [500]).metrics.query("time == 500")
    assert late["estimate"].isna().all() and late["note"].str.contains("follow-up ends").all()


def test_a_code_that_changed_is_noticed(data, new):
    fit = ss.fit_ics("Surv(time, status) ~ old", data.assign(old=1 * (data["age"] >= 60)))
    with pytest.warns(ss.SurvscoreWarning, match="'old' was 0 or 1"):
        fit.predict(new.assign(old=np.where(new["age"] >= 60, 2, 1)))
