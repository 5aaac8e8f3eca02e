import pickle
import runpy
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import anomaly_twin
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import sdrml
from sdrml import AnomalyDetector

MONDAY = 1_704_067_200  # 2024-01-01
DAY = 86_400
ROWS_A_DAY = 288


def clock(n_rows, step=300):
    return MONDAY + step * np.arange(n_rows)


def daily(times, rng, noise=1.0):
    return 50 + 10 * np.sin(2 * np.pi * times / DAY) + noise * rng.normal(size=len(times))


def office(times, rng):
    """High in working hours, and low at night and at weekends."""
    hours, weekdays = times % DAY / 3600, (times - MONDAY) // DAY % 7
    return 20 + 30 * ((hours >= 9) & (hours < 17) & (weekdays < 5)) + rng.normal(size=len(times))


def alarms(values, times=None, after=3000, **settings):
    detector = AnomalyDetector(**settings)
    scores = detector.update(values, times)
    assert scores.shape == (len(values),) and scores.min() >= 0 and scores.max() < 1
    return [row for row in np.flatnonzero(scores >= detector.threshold).tolist() if row >= after]


def eventful(rng, n_rows, n_metrics, step):
    """Related metrics with a spike, a step, a new combination, a flat stretch, and missing values and times."""
    times = clock(n_rows, step) + rng.integers(0, step, n_rows)
    values = np.column_stack([daily(times, rng, 0.3) for _ in range(n_metrics)])
    values += 20 * ((times - MONDAY) // DAY % 7 < 5)[:, None]
    values[n_rows // 3, 0] += 40
    values[n_rows // 8 : n_rows // 5] = values[n_rows // 8]
    values[n_rows // 2 :, -1] += 15
    values[n_rows // 4 :: 97, 0] = 100 - values[n_rows // 4 :: 97, 0]
    values[rng.random(values.shape) < 0.05] = np.nan
    return values, np.where(rng.random(n_rows) < 0.03, np.nan, times)


@pytest.mark.parametrize("n_metrics, step, patience", [(1, 3600, 24), (1, 200, 5), (3, 2400, 10), (2, None, 0)])
def test_the_kernel_agrees_with_its_twin(n_metrics, step, patience, rng):
    values, times = eventful(rng, 800, n_metrics, step or 3600)
    quarters = [None if step is None or np.isnan(time) else int(time // 900) for time in times]
    expected = anomaly_twin.detect(values, quarters, 0.4, 256, patience)
    detector = AnomalyDetector(0.4, memory=256, patience=patience)
    np.testing.assert_allclose(detector.update(values, step and times, per_metric=True), expected, atol=1e-9)
    assert (expected >= 0.4).sum() >= 2


@pytest.mark.parametrize("n_metrics", [1, 3])
def test_any_split_into_calls_and_saving_midway_give_the_same_scores(n_metrics, rng, tmp_path):
    values, times = eventful(rng, 12_000, n_metrics, 300)
    expected = AnomalyDetector().update(values, times)
    detector, scores = AnomalyDetector(), []
    cuts = sorted({*range(300), *rng.integers(0, 12_000, 40).tolist(), 4001, 6003})
    for start, stop in zip(cuts, [*cuts[1:], None], strict=True):
        scores.append(detector.update(values[start:stop], times[start:stop]))
        if start in (0, 70) or start > 300:
            detector.save(tmp_path / "file")
            detector = sdrml.load(tmp_path / "file")
    np.testing.assert_array_equal(np.concatenate(scores), expected)


def test_every_form_of_values_and_times_gives_the_same_scores(rng):
    times = clock(400, 3600)
    values = daily(times, rng).round()
    expected = AnomalyDetector().update(values, times)
    assert expected.any() and not np.array_equal(expected, AnomalyDetector().update(values))
    stamps = times.astype("M8[s]")
    for form in values.astype(int), values.astype("f"), values.tolist(), pd.Series(values), pa.array(values):
        np.testing.assert_array_equal(AnomalyDetector().update(form, times), expected)
    for form in stamps, stamps.astype(str), stamps.tolist(), pd.DatetimeIndex(stamps), pd.Series(stamps), times * 1.0:
        np.testing.assert_array_equal(AnomalyDetector().update(values, form), expected)
        detector = AnomalyDetector()
        np.testing.assert_array_equal(np.concatenate(list(map(detector.update, values.tolist(), form))), expected)


@pytest.mark.parametrize("unit, offset", [(1e-9, 0), (1e12, 0), (1, 1e9), (-3.7, 100), (1e290, 0), (1e-280, 0)])
def test_unit_and_offset_do_not_matter(unit, offset, rng):
    times = clock(6000)
    values = daily(times, rng)
    values[5000] += 15
    expected = AnomalyDetector().update(values, times)
    np.testing.assert_allclose(AnomalyDetector().update(values * unit + offset, times), expected, atol=0.02)
    assert alarms(values * unit + offset, times) == [5000]


@pytest.mark.parametrize("level", [0, 0.1, -7e15])
def test_a_flat_stretch_is_calm_and_its_end_is_one_alarm(level):
    values = np.full(16_000, float(level))
    assert not AnomalyDetector().update(values, clock(16_000)).any()
    size = max(abs(level), 1)
    values[5000:] += size * (1 + np.arange(11_000) % 7 / 100)
    values[5500] += 10 * size
    assert alarms(values, clock(16_000), after=0) == [5000, 5500]


def test_a_stuck_sensor_is_an_alarm(rng):
    values = 50 + rng.normal(size=6000)
    values[5000:5200] = 50
    (row,) = alarms(values, clock(6000))
    assert 5000 < row < 5040


def test_a_wild_value_does_not_blind_it(rng):
    values = daily(clock(6000), rng)
    values[[0, 4000]], values[4600] = 1e30, 80
    assert alarms(values, clock(6000)) == [4000, 4600]


def test_missing_values_score_nothing_and_teach_nothing(rng):
    times = clock(6000)
    values = daily(times, rng)
    values[5000] += 15
    missing = (rng.random(6000) < 0.2) & (np.arange(6000) != 5000)
    missing[:100] = missing[4000:4400] = True
    scores = AnomalyDetector().update([None if gap else x for x, gap in zip(values, missing, strict=True)], times)
    assert not scores[missing].any() and scores[5000] >= 0.5
    np.testing.assert_array_equal(scores[~missing], AnomalyDetector().update(values[~missing], times[~missing]))


@pytest.mark.parametrize("kind", ["gaps", "repeated", "irregular", "out of order", "missing"])
def test_untidy_times(kind, rng):
    times = {
        "gaps": clock(6000) + DAY // 2 * (np.arange(6000) > 3528) + 400.3 * DAY * (np.arange(6000) > 4200),
        "repeated": clock(2000, 900).repeat(3),
        "irregular": MONDAY + rng.exponential(300, 6000).cumsum(),
        "out of order": clock(6000) + rng.integers(-900, 900, 6000),
        "missing": clock(6000),
    }[kind]
    values = daily(times, rng)
    values[5500] += 20
    if kind == "missing":
        times = np.where(rng.random(6000) < 0.3, np.nan, times)
    assert alarms(values, times) == [5500]


def test_a_usual_value_at_the_wrong_time_of_day(rng):
    times = clock(20 * ROWS_A_DAY)
    values = daily(times, rng)
    start = 17 * ROWS_A_DAY
    values[start : start + 144] = 100 - values[start : start + 144]  # the day goes as nights do, with no jump
    (row,) = alarms(values, times)
    assert start < row < start + 40
    assert alarms(values, after=start) == []


@pytest.mark.parametrize("day, like_day", [(30, 26), (33, 30)], ids=["a dead Wednesday", "a busy Saturday"])
def test_a_usual_day_on_the_wrong_weekday(day, like_day, rng):
    times = clock(35 * ROWS_A_DAY)
    values = office(times, rng).reshape(35, ROWS_A_DAY)
    assert alarms(values.ravel(), times) == []
    values[day] = values[like_day]
    assert alarms(values.ravel(), times) == [day * ROWS_A_DAY + 9 * 12]


@pytest.mark.parametrize("step, period", [(5, DAY), (30, 7 * DAY)])
def test_a_habit_is_no_alarm_although_it_is_rarer_than_the_memory_is_long(step, period, rng):
    n_rows = period // step
    times = clock(7 * n_rows, step)
    values = rng.normal(size=len(times)) + 50 * (abs(times % period - 40_000) < 1800)
    values[-1000] += 50
    (row,) = alarms(values, times, after=2 * n_rows)
    assert len(times) - row in (1000, 999)  # on the way up or down


def test_one_forgotten_incident_does_not_hide_another_a_week_later(rng):
    times, values = clock(14_000, 60), rng.normal(size=14_000)
    values[[3000, 3000 + 7 * 1440]] += 30
    assert alarms(values, times, after=2500) == [3000, 3000 + 7 * 1440]


def test_cycles_follow_the_local_clock_into_summer_time(rng):
    instants = clock(42 * ROWS_A_DAY) + 56 * DAY
    paris = ZoneInfo("Europe/Paris")
    local = np.array([datetime.fromtimestamp(t, paris).replace(tzinfo=UTC).timestamp() for t in instants.tolist()])
    values = office(local, rng)
    assert alarms(values, instants, 6000, timezone="Europe/Paris") == [] != alarms(values, instants, 6000)


@pytest.mark.parametrize("step", [8, -15, 1000])
@pytest.mark.parametrize("start", [6000, 6100, 6200])
def test_a_lasting_change_is_one_alarm_and_then_the_new_normal(step, start, rng):
    times = clock(12_000)
    values = daily(times, rng)
    values[start:] += step
    values[[start + 500, 11_000]] += 20, -30
    np.testing.assert_allclose(alarms(values, times), [start, start + 500, 11_000], atol=1)


@pytest.mark.parametrize("length", [1, 10, 200])
def test_an_incident_is_one_alarm_with_no_echo(length, rng):
    times = clock(10_000)
    values = daily(times, rng)
    values[6000 : 6000 + length] -= 40
    assert alarms(values, times) == [6000]


def test_it_forgets_and_so_raises_alarms_after_millions_of_rows_in_fixed_memory(rng):
    detector, times = AnomalyDetector(), clock(50_000)
    n_false, sizes = 0, set()
    for part in range(40):
        values = daily(times + part * 50_000 * 300, rng)
        values[30_000] += 30
        is_alarm = detector.update(values, times + part * 50_000 * 300) >= detector.threshold
        assert is_alarm[29_975:30_001].any()
        n_false += is_alarm[5000 * (part == 0) :].sum() - 1
        sizes.add(len(pickle.dumps(detector)))
    assert n_false < 2_000_000 / 10_000 / 2
    assert len(sizes) == 1 and detector.nbytes < sizes.pop() < 300_000


def test_what_is_still_remembered_is_no_alarm(rng):
    values = rng.normal(size=9000)
    values[4000:4003] = 30
    values[7800:8200] = values[3800:4200]
    assert alarms(values) == [4000] and {4000, 8000} <= set(alarms(values, memory=2048))


@pytest.mark.parametrize("period, noise, timed", [(DAY, 0.1, True), (DAY, 3, True), (DAY, 1, False), (7777, 1, True)])
def test_a_clean_noisy_cycle_gives_under_one_alarm_in_ten_thousand_rows(period, noise, timed, rng):
    times = clock(105_000)
    assert len(alarms(daily(times * DAY / period, rng, noise), times if timed else None, after=5000)) < 10


@pytest.mark.parametrize("share", [0.003, 0.01, 0.02])
def test_a_rate_that_is_mostly_zero_is_as_calm_as_other_noise_with_a_long_tail(share, rng):
    values = rng.exponential(size=205_000) * (rng.random(205_000) < share)
    values[200_000] = 40
    found = alarms(values, clock(205_000), after=5000)
    assert 200_000 in found and len(found) < 6 * 20


def test_it_says_which_metrics_were_unusual(rng):
    times = clock(6000)
    frame = pd.DataFrame({name: daily(times, rng) for name in ("cpu", "disk", "net")})
    frame.loc[4000, "disk"] += 30
    frame.loc[5000, ["cpu", "net"]] -= 30
    frame.loc[3500:4500, "cpu"] = np.nan
    detector = AnomalyDetector()
    scores = detector.update(frame, times, per_metric=True)
    assert detector.metric_names == ["cpu", "disk", "net"]
    assert np.add(np.argwhere(scores[3000:] >= 0.5), [3000, 0]).tolist() == [[4000, 1], [5000, 0], [5000, 2]]
    np.testing.assert_array_equal(AnomalyDetector().update(frame, times), scores.max(axis=1))


def test_a_new_combination_of_usual_values(rng):
    load = rng.uniform(0, 100, 5000)
    values = np.column_stack([load, rng.normal(size=5000), 2000 + 30 * load + 100 * rng.normal(size=5000)])
    values[4000] = 75, 0, 2000 + 30 * 25
    assert [alarms(column) for column in values.T] == [[], [], []]
    assert alarms(values) == [4000]
    assert (AnomalyDetector().update(values, per_metric=True)[4000] >= 0.5).tolist() == [True, False, True]


def test_one_row_of_several_metrics(rng):
    values = rng.normal(size=(300, 2))
    expected = AnomalyDetector().update(values, clock(300))
    for form in list, np.array, lambda row: {"a": row[0], "b": row[1]}:
        detector = AnomalyDetector()
        scores = [detector.update(form(row), time) for row, time in zip(values, clock(300), strict=True)]
        np.testing.assert_array_equal(np.concatenate(scores), expected)
    twin = pickle.loads(pickle.dumps(detector))
    scores = detector.update({"b": 9, "a": 0}, per_metric=True)
    assert scores.tolist() == twin.update([0, 9], per_metric=True).tolist() and scores.argmax() == 1


def test_the_threshold_sets_what_an_incident_is(rng):
    values = rng.normal(size=5000)
    values[4000], values[4010] = 6.5, 1000
    assert alarms(values) == [4000] and alarms(values, threshold=0.8) == [4010]
    assert alarms(values, patience=8) == [4000, 4010]


@pytest.mark.parametrize(
    "values, times, message",
    [
        ([[1, 2], [3, np.inf]], None, r"values\[1, 1\] is inf"),
        ([[1, 2], ["high", 4]], None, r"values\[1, 0\] is 'high'"),
        ([[1, 2, 3]], None, "a row has 3 values, but this detector has 2 metrics"),
        ({"a": 1, "c": 2}, None, r"the metrics are \['a', 'c'\]"),
        ([[1, 2], [3, 4]], [MONDAY], "2 rows of values, but 1 timestamps"),
        ([[1, 2], [3, 4]], ["2024-01-01", "soon"], r"timestamps\[1\] is 'soon'"),
        ([[1, 2], [3, 4]], np.array([MONDAY, MONDAY * 1000]), r"timestamps\[1\].*seconds since 1970"),
        ([1, 2], MONDAY * 1000, r"timestamps\[0\]"),
        ([[1, 2]], [[MONDAY, MONDAY]], "timestamps has 2 columns"),
    ],
)
def test_a_refused_call_changes_nothing(values, times, message, rng):
    detector = AnomalyDetector()
    detector.update({"a": rng.random(100), "b": rng.random(100)})
    before = pickle.dumps(detector)
    with pytest.raises(ValueError, match=message):
        detector.update(values, times)
    assert pickle.dumps(detector) == before


def test_bad_settings_too_many_metrics_and_no_rows():
    for settings in {"threshold": 1}, {"threshold": 0}, {"memory": 10}, {"patience": -1}, {"timezone": "Mars"}:
        with pytest.raises(ValueError, match=f"{next(iter(settings))}|time zone"):
            AnomalyDetector(**settings)
    detector = AnomalyDetector()
    with pytest.raises(ValueError, match="at most 256"):
        detector.update(np.zeros((2, 257)))
    assert detector.update([], []).shape == (0,) and detector.n_metrics == 0
    assert pickle.loads(pickle.dumps(detector)).update(1.0).tolist() == [0]


def test_any_bytes_in_the_learned_arrays_are_safe(rng):
    detector = AnomalyDetector(memory=256)
    detector.update(rng.random((300, 3)), clock(300))
    record = detector.__getstate__()
    for name, array in record["state"].items():
        if isinstance(array, np.ndarray) and name != "counts":
            array.view(np.uint8)[:] = rng.integers(0, 256, array.view(np.uint8).shape)
    detector.__setstate__(record)
    assert detector.update(rng.random((600, 3)), clock(600)).shape == (600,)


def test_the_example_finds_each_event_in_real_data(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "taxi_anomalies.py"))
    lines = capsys.readouterr().out.splitlines()
    assert len({line.split("near ")[1] for line in lines if "near " in line}) == 5 and len(lines) < 15
