import multiprocessing
import weakref
from contextlib import contextmanager

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from fedsom.base import threads
from fedsom.base.errors import FedsomError, check_choice, check_count, import_extra, listing, suggestion
from fedsom.base.progress import progress, showing_progress


def test_a_missing_extra_gives_the_install_command():
    with pytest.raises(FedsomError, match=r'pip install "\.\[dask\]"'):
        import_extra("not_installed_anywhere", "dask")


@pytest.mark.parametrize("value", [0, 2.0, True, "3", None, 2**40])
def test_a_count_is_a_whole_number_in_range(value):
    with pytest.raises(FedsomError, match="k must be a whole number from 1"):
        check_count("k", value)


def test_messages_say_what_would_do():
    with pytest.raises(FedsomError, match=r"rule must be one of a, b; got \['a'\]"):
        check_choice("rule", ["a"], ("a", "b"))
    assert listing(range(5), most=2) == "'0', '1' and 3 more"
    assert suggestion("Clas", ["id", "Class"]) == "Did you mean 'Class'?"
    assert suggestion("zzz", ["id", "Class"]) == "There are: 'id', 'Class'."


def test_progress_reaches_a_display_only_within_its_block():
    seen = []

    @contextmanager
    def display(description, total):
        yield lambda steps: seen.append((description, total, steps))

    with showing_progress(display), progress("inside", 3) as advance:
        advance(2)
    with progress("outside") as advance:
        advance(1)
    assert seen == [("inside", 3, 2)]


def test_the_environment_caps_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert threads.thread_count() == 1


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "20000 100000\n"}, 1),
        ({"cpu.max": "max 100000\n"}, 300),
        ({"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 4),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 300),
        ({}, 300),
    ],
)
def test_a_containers_quota_caps_threads(files, expected, tmp_path, monkeypatch):
    (tmp_path / "cpu").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    monkeypatch.setattr(threads, "_CGROUP", tmp_path)
    monkeypatch.setattr(threads.os, "sched_getaffinity", lambda _: range(300), raising=False)
    for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    assert threads.thread_count() == expected


@pytest.fixture
def two_threads(monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: 2)


@pytest.mark.usefixtures("two_threads")
@pytest.mark.parametrize("n_rows", [0, 1, 17, 1000])
@pytest.mark.parametrize("work", [1, 1e6, 1e10])
def test_blocks_come_back_in_order(n_rows, work):
    parts = threads.over_blocks(lambda at: range(n_rows)[at], n_rows, work)
    assert [row for part in parts for row in part] == list(range(n_rows))


@pytest.mark.usefixtures("two_threads")
def test_nested_calls_finish_and_keep_nothing_alive():
    def outer(size):
        cells = np.arange(size)
        total, still_there = sum(threads.in_threads(cells.item, range(size))), weakref.ref(cells)
        del cells
        return total, still_there() is None

    assert threads.in_threads(outer, [3, 4, 5]) == [(3, True), (6, True), (10, True)]


@pytest.mark.usefixtures("two_threads")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_gets_threads_of_its_own():
    threads.in_threads(abs, range(4))
    child = multiprocessing.get_context("fork").Process(target=threads.in_threads, args=(abs, range(4)), daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == 0


@pytest.mark.usefixtures("two_threads")
def test_the_earliest_error_is_raised_and_ends_the_work():
    begun = []

    def job(number):
        begun.append(number)
        if number >= 3:
            raise KeyError(number)

    with pytest.raises(KeyError, match=r"^3$"):
        threads.in_threads(job, range(100))
    assert max(begun) <= 4


def test_blas_threads_come_back_when_the_last_of_overlapping_blocks_ends():
    def counts():
        return {library["num_threads"] for library in threads._blas().select(user_api="blas").info()}

    with threadpool_limits(2, "blas"):
        before, first, second = counts(), threads.single_blas_thread(), threads.single_blas_thread()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert counts() <= {1}
        assert counts() == before
