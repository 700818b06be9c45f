import numpy as np

from streamcot.state.partners import NONE, SLOTS, Partners


def test_partners_are_found_across_files_until_they_are_forgotten(tmp_path):
    offsets = np.array([0, 3, SLOTS - 1, SLOTS, 2**40])
    Partners(tmp_path).write(offsets, np.array([0, NONE, 5, 2**41, 7]))
    partners = Partners(tmp_path)
    assert partners.read(offsets).tolist() == [0, NONE, 5, 2**41, 7]
    assert partners.read(np.array([1, 5 * SLOTS, 2**40 + 1])).tolist() == [NONE] * 3
    partners.write(offsets[:1], np.array([NONE]))
    assert partners.read(offsets[:3]).tolist() == [NONE, NONE, 5]
    partners.forget(SLOTS + 1)
    assert partners.read(offsets).tolist() == [NONE, NONE, NONE, 2**41, 7]
