import pickle

import pytest

from pinguard.values.targets import Target


def test_a_record_behaves_as_a_named_tuple():
    target = Target("a5", artifact="kernel")
    assert target == ("a5", "kernel", frozenset()) == pickle.loads(pickle.dumps(target))
    assert target._replace(platform="a2a3")._asdict() == {"platform": "a2a3", "artifact": "kernel", "features": set()}
    assert repr(target) == "Target(platform='a5', artifact='kernel', features=frozenset())"
    with pytest.raises(AttributeError):
        target.platform = "a2a3"
    for wrong in (lambda: Target("a5"), lambda: Target(1, 2, 3, 4), lambda: target._replace(chip="a5")):
        with pytest.raises(TypeError):
            wrong()
