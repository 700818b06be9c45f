import numpy as np
import pytest

from streamcot.events.decoder import Decoder
from streamcot.features.components import principal_directions
from streamcot.features.maps import fit_maps
from streamcot.features.scaling import CLIP, fit_scaler
from streamcot.scoring.model import featurise
from streamcot.settings.fields import Fields

RNG = np.random.default_rng(0)
NO_LABELS = np.empty(0, int)


def decoded(views):
    return Decoder(Fields()).records(views)


@pytest.mark.parametrize(("unit", "origin"), [(1e-20, 0), (1e20, 0), (1, 1.7e9), (1e-3, 1e6)])
def test_a_column_reads_the_same_in_any_unit(unit, origin):
    values = RNG.normal(size=(500, 1))
    moved = values * unit + origin
    assert fit_scaler(moved)(moved) == pytest.approx(fit_scaler(values)(values), abs=1e-3)


def test_a_skewed_column_is_read_as_a_logarithm():
    values = np.exp(RNG.normal(0, 1.5, (2000, 1)))
    assert np.corrcoef(fit_scaler(values)(values)[:, 0], np.log(values[:, 0]))[0, 1] > 0.9


def test_an_outlier_does_not_set_the_scale():
    values = RNG.normal(size=(500, 3))
    values[0], values[:, 2] = (1e300, np.nan, 0), 5
    scaled = fit_scaler(values)(values)
    assert scaled[0].tolist() == [CLIP, 0, 0] and scaled[1:, :2].std(0).min() > 0.5


def test_principal_directions_span_the_signal():
    signal = RNG.normal(size=(300, 3)) @ RNG.normal(size=(3, 40))
    directions = principal_directions((signal + 0.1 * RNG.normal(size=signal.shape)).astype("f4"), 3, iterations=2)
    assert np.linalg.norm(signal @ directions) > 0.999 * np.linalg.norm(signal)


def test_text_views_share_their_words():
    records = decoded([{"title": "red shoes", "body": "a blue hat"}, {"title": "a blue hat", "body": "red shoes"}] * 3)
    features = featurise(fit_maps(records, NO_LABELS, 48), records)
    assert features["text:title"].vectors[0] == pytest.approx(features["text:body"].vectors[1], abs=1e-5)


def test_an_object_with_an_open_set_of_keys_is_a_table_and_terms():
    records = decoded([{"user": {"age": n, f"seen{n % 300}": 1}} for n in range(900)])
    (feature_map,) = fit_maps(records, NO_LABELS, 48).values()
    assert len(feature_map.columns.hashes) == 1 and len(feature_map.terms.vocabulary) == 300
