from threadpoolctl import threadpool_info, threadpool_limits

from streamcot.api.blas import one_thread


def counts():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_the_callers_threads_come_back_when_calls_overlap():
    first, second = one_thread(), one_thread()
    with threadpool_limits(2, "blas"):
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert 1 in counts()  # NumPy's
        second.__exit__(None, None, None)
        assert counts() == {2}
