import pytest


@pytest.fixture(scope="module", params=["torch", "keras"])
def backend(request):
    return request.param
