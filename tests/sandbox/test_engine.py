import pytest

from sandbox import GuestLimits
from sandbox.engine.compiling import cached_module, new_engine
from sandbox.engine.factory import Factory
from sandbox.engine.instance import PAGE, finish
from sandbox.messages import Conversation

MODULE = b'(module (func (export "f")))'


@pytest.mark.parametrize("repeats", [10, 100_000])
def test_a_reset_instance_equals_a_new_one_in_every_byte(cache_dir, repeats):
    factory = Factory(cache_dir)
    used, new = factory.take(), factory.take()
    used.allowed = used.pages * PAGE
    script = f"const f = (n) => n && f(n - 1); f(100); console.log(JSON.parse('{{\"a\": 1}}')); '{'secret' * repeats}'"
    assert b"secret" in finish(used.step(Conversation(GuestLimits()).start(script, {})))
    factory.give_back(used)
    assert factory.take() is used
    ours, theirs = (instance.read(0, instance.pages * PAGE) for instance in (used, new))
    assert ours == theirs


def test_an_instance_that_has_recursed_deeply_is_not_used_again(cache_dir):
    factory = Factory(cache_dir)
    used = factory.take()
    used.allowed = used.pages * PAGE
    finish(used.step(Conversation(GuestLimits()).start("const f = (n) => n && f(n - 1); f(2000)", {})))
    factory.give_back(used)
    assert factory.take() is not used


def test_a_damaged_cache_is_rebuilt(tmp_path):
    cached_module(new_engine(), MODULE, tmp_path)
    [path] = tmp_path.iterdir()
    whole = path.read_bytes()
    path.write_bytes(whole[:100])
    assert cached_module(new_engine(), MODULE, tmp_path).exports[0].name == "f"
    assert path.read_bytes() == whole


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    (tmp_path / "file").touch()
    assert cached_module(new_engine(), MODULE, tmp_path / "file" / "cache").exports[0].name == "f"
