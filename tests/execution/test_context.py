from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from w2s.execution_context import ExecutionContext, MemoryBudget
from w2s.method import MethodSpec


def test_session_is_cached_per_device_thread_count_and_file_version(tmp_path):
    path, calls = tmp_path / "model", []

    def load_session(path, device, threads):
        calls.append((path.read_text(), device, threads))
        return len(calls)

    path.write_text("old")
    contexts = [ExecutionContext(), ExecutionContext(), ExecutionContext("cpu", threads=1)]
    assert [context.get_session(load_session, path) for context in contexts] == [1, 1, 2]
    path.write_text("newer")
    assert ExecutionContext().get_session(load_session, path) == 3
    assert calls == [("old", "auto", None), ("old", "cpu", 1), ("newer", "auto", None)]


def test_reservation_waits_until_it_fits_the_budget():
    context = ExecutionContext(memory_budget=MemoryBudget(concurrent_pixel_count=100))
    has_started = Event()

    def reserve_oversized_block():
        with context.reserve_memory(500) as call_context:
            has_started.set()
            return call_context.is_cpu_shared

    with ThreadPoolExecutor(1) as pool:
        with context.reserve_memory(60), context.reserve_memory(40):
            future = pool.submit(reserve_oversized_block)
            assert not has_started.wait(0.1)
        assert future.result(timeout=60) is False


@pytest.mark.parametrize(
    ("fields", "offending_value"),
    [
        ({"core_axes": "XY"}, "'XY'"),
        ({"core_axes": "TYX", "halo": {"Z": 1}}, "'Z'"),
        ({"scale": {"X": 2}}, "'X': 2"),
        ({"core_axes": "ZYX", "scale": {"Z": 2}}, "'Z': 2"),
    ],
)
def test_inconsistent_method_spec_is_rejected(fields, offending_value):
    with pytest.raises(ValueError, match=offending_value):
        MethodSpec(**fields)
