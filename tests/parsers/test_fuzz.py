import pytest

from fuzzing import exercise, exercise_many


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_damaged_recordings_are_read_or_refused_in_good_order(tmp_path, monkeypatch):
    monkeypatch.setattr("perf_parsers.perf.format_finder._TRACEFS", ())
    outcomes = [exercise(tmp_path / "perf.data", seed) for seed in range(800)]
    assert 600 < sum(outcomes) < 800


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_damaged_streams_of_a_directory_are_read_in_good_order(tmp_path, monkeypatch):
    monkeypatch.setattr("perf_parsers.perf.format_finder._TRACEFS", ())
    assert sum(exercise_many(tmp_path / "perf.data", seed) for seed in range(12)) > 800
