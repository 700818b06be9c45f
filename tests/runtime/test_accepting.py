from concurrent.futures import ThreadPoolExecutor

import pytest

from streamcot.engine import Engine
from streamcot.errors import UserError
from streamcot.runtime import accepting
from streamcot.settings.root import Settings
from streamcot.state import store
from tests.servers.parts import wait_for


def asked(directory, view):
    settings = Settings()
    engine = Engine(settings.learning, settings.monitoring, settings.output)
    with store.locked(directory), ThreadPoolExecutor(1) as pool:
        reply = pool.submit(accepting.request, directory, view)
        wait_for(lambda: accepting.serve(directory, engine) or reply.done(), "the reply")
    return reply.result()


def test_a_request_gets_its_reply_or_its_error_and_leaves_no_file(tmp_path):
    assert asked(tmp_path, None) == []
    with pytest.raises(UserError, match="there is no view 'image'"):
        asked(tmp_path, "image")
    assert not list((tmp_path / "accept").iterdir())


def test_a_request_that_nobody_answers_is_withdrawn(tmp_path):
    with store.locked(tmp_path), pytest.raises(UserError, match="no daemon answered"):
        accepting.request(tmp_path, None, wait=0)
    assert not list((tmp_path / "accept").iterdir())
