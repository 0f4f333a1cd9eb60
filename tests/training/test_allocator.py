import platform
import types

import pytest

import keras_attnmem as ka
from keras_attnmem.training import allocator
from tests.helpers import FIXTURES
from tests.storage.unfinished_runs import fit


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's is tuned")
def test_only_training_tunes_the_allocator_and_that_can_be_turned_off(monkeypatch):
    calls = []
    libc = types.SimpleNamespace(mallopt=lambda *setting: calls.append(setting))
    monkeypatch.setattr(allocator, "ctypes", types.SimpleNamespace(CDLL=lambda _: libc))
    ka.load(FIXTURES / "format-1" / "lm-ngram.keras").predict("a")
    monkeypatch.setenv("KERAS_ATTNMEM_KEEP_FREED_MEMORY", "0")
    fit("algorithm", epochs=1)
    assert not calls
    monkeypatch.delenv("KERAS_ATTNMEM_KEEP_FREED_MEMORY")
    fit("algorithm", epochs=1)
    assert calls
