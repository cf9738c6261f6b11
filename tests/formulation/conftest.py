import pytest

from mindpace import models


@pytest.fixture(scope="session")
def taught(tmp_path_factory):
    from mindpace.formulation.checkpoint import find
    from tests.formulation.tiny_models import taught_checkpoint

    return find(str(taught_checkpoint(tmp_path_factory.mktemp("taught"))))


@pytest.fixture(scope="session")
def load(tmp_path_factory):
    """`backends.load` with a cache of its own, and without the seconds that a converter takes to start."""
    from mindpace.formulation import backends
    from mindpace.formulation.export import export

    cache = tmp_path_factory.mktemp("cache")

    def load(checkpoint, *options):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(models, "CACHE", cache)
            patch.setattr(models, "convert", lambda name, module, *arguments: export(*arguments))
            return backends.load(checkpoint, 1, *options)

    return load
