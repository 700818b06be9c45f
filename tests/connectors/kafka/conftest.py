import pytest


@pytest.fixture(params=["kafka-python", "confluent"])
def library(request):
    return request.param
