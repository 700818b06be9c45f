import logging

from streamcot.settings.root import Settings
from streamcot.state import disk
from streamcot.state.disk import Forecaster, forecast


def fraud(directory):
    return Settings(state=directory / "not" / "yet", labels={"default": "legitimate", "default_after": "45 days"})


def test_the_need_is_held_against_the_disk_that_the_state_will_be_on(tmp_path):
    assert forecast(fraud(tmp_path), 0.01)[1]
    text, fits = forecast(fraud(tmp_path), 2e8)
    assert not fits and "needs 34,214,400.0 GB" in text and "shorten labels.default_after" in text


def test_the_log_says_it_early_and_again_only_when_it_has_grown(tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "streamcot")
    monkeypatch.setattr(disk, "free_bytes", lambda directory: 400 * 10**9)
    forecaster = Forecaster(fraud(tmp_path))
    for second in range(30):
        forecaster.see(2000 * second, second, held=10**9)
    [first] = caplog.records
    assert first.levelname == "INFO" and "at 2,000 records a second" in first.message and "342.1 GB" in first.message
    assert forecaster.needed == 341_144_000_000
    for second in range(30, 40):
        forecaster.see(3000 * second, second, held=10**9)
    assert [record.levelname for record in caplog.records] == ["INFO", "WARNING"]
