"""Each shape of tests/limit_shapes.py, under caps on memory and CPU time."""

import collections
import os
import re
import resource
import shutil
import subprocess

import pytest
from caps import MEMORY_CAP
from harness import BINARY, step
from limit_shapes import MIB, ONE, READ, SHAPES, TIMED, UNWINDOWED, WRITE, beside_a_pipeline, python, summed

pytestmark = pytest.mark.skipif(not shutil.which("time"), reason="needs GNU time")

LIMITS = [name for name, shape in SHAPES.items() if shape.refusal]

Usage = collections.namedtuple("Usage", "cpu_seconds peak_mib")


def run_capped(ebb, *flags, cpu_seconds):
    """Returns the exit status, the messages, and what the job's processes used."""

    def cap():
        resource.setrlimit(resource.RLIMIT_CPU, (cpu_seconds, cpu_seconds))
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
        resource.setrlimit(resource.RLIMIT_STACK, (4 * MIB, 4 * MIB))  # Each thread's counts as data.

    # A direct child would inherit this interpreter's peak memory as its own, so GNU time stands between.
    peak_meter = ["time", "--quiet", "--format=%M", "--output=peak"]
    # GNU time cuts CPU time to hundredths, which makes a small input look free. Bash gives thousandths.
    cpu_meter = ["bash", "-c", 'LC_NUMERIC=C TIMEFORMAT="%3U %3S"; { time "$@" 2>&3; } 3>&2 2>cpu', "bash"]
    command = [*peak_meter, *cpu_meter, BINARY, "run", "pipeline.yaml", *flags]
    done = subprocess.run(
        command, cwd=ebb.directory, env=ebb.env, capture_output=True, preexec_fn=cap, check=False
    )
    user, system = map(float, (ebb.directory / "cpu").read_text().split()[-2:])
    peak_kib = int((ebb.directory / "peak").read_text())
    return done.returncode, done.stderr.decode(errors="replace"), Usage(user + system, peak_kib / 1024)


def run_shape(ebb, name, size, cpu_seconds):
    shutil.rmtree(ebb.directory / "in", ignore_errors=True)
    SHAPES[name].write(ebb, size)
    return run_capped(ebb, *SHAPES[name].flags, cpu_seconds=cpu_seconds)


def long_if_dear(name):
    return pytest.param(name, marks=[pytest.mark.long] if SHAPES[name].is_dear else [])


@pytest.mark.parametrize("name", [long_if_dear(name) for name in LIMITS])
def test_a_limit_is_allowed_and_more_is_refused_with_its_number(ebb, name):
    shape = SHAPES[name]
    status, messages, _ = run_shape(ebb, name, shape.size, cpu_seconds=20)
    assert status == 0, messages[:1000]
    for size in shape.above, shape.far_above:
        status, messages, _ = run_shape(ebb, name, size, cpu_seconds=5)
        assert status in (1, 2) and len(messages) < 4000, f"{size}: {messages[:1000]}"
        assert shape.refusal in re.sub(r"(?<=\d),(?=\d)", "", messages), size


@pytest.mark.long
@pytest.mark.parametrize("name", [name for name, shape in SHAPES.items() if shape.size >= 1000])
def test_cost_grows_in_proportion(ebb, name):
    """An eighth of the size would take a 64th of the time if it were quadratic."""
    costs = []
    for size in SHAPES[name].size // 8, SHAPES[name].size:
        status, messages, usage = run_shape(ebb, name, size, cpu_seconds=60)
        assert status == 0, messages[:1000]
        costs.append(usage.cpu_seconds)
    print(f"{name}: {costs[0]:.3f} and {costs[1]:.3f} CPU-s")
    assert costs[1] < 16 * costs[0] + 0.1, costs


def test_tuples_and_large_integers_do_not_collide_in_a_set(ebb):
    # Had they one hash, the row would pass its limit on comparisons.
    swaps = ", ".join(f"((0, i >> {bit} & 1), (1 - (i >> {bit} & 1), 0))" for bit in range(14))
    sets = [f"len({{{item} for i in range(12000)}})" for item in ("(a << 200) + i", f"({swaps})")]
    ebb.chain(ONE, python(f"[{', '.join(sets)}]"), WRITE)
    ebb.run()
    assert ebb.rows() == [{"r": [12000] * 2}]


def test_keys_with_one_stored_hash_are_no_burden(ebb):
    # bench/keys.py says why these collide. In a table by that hash they would take billions of comparisons.
    rows = [{"a": (0x7C << 56) + i, "b": 0x1CAD21F72C81, "c": 0, "n": 1, "t": 0} for i in range(100_000)]
    ebb.write_rows("in/a", rows)
    key = ["a", "b", "c"]
    sessions = step("WindowInto", windowing={"type": "sessions", "gap": 1})
    once = step("Deduplicate", keys=key)
    ebb.chain(READ, TIMED, once, sessions, summed(key), UNWINDOWED, summed(key), summed("c"), WRITE)
    status, messages, _ = run_capped(ebb, cpu_seconds=10)
    assert (status, ebb.rows()) == (0, [{"c": 0, "n": len(rows)}]), messages


@pytest.mark.parametrize("text", ["{% include 'pipe' %}", "providers: [{include: pipe}]"])
def test_a_named_pipe_is_not_included(ebb, text):
    os.mkfifo(ebb.directory / "pipe")
    beside_a_pipeline(ebb, text)
    assert "is a pipe" in ebb.run(status=2, timeout=20).stderr


@pytest.mark.long
def test_chained_triggers_stay_near_a_small_budget(ebb):
    ebb.write_rows("in/a", ({"k": i, "n": 1, "t": 0} for i in range(300_000)))
    windows = step("WindowInto", "W", windowing={"type": "fixed", "size": 60})
    settings = {"steps": {"W": {"trigger": {"repeatedly": {"after_count": 1}}}}}
    ebb.chain(READ, TIMED, windows, summed(), summed(), summed(), UNWINDOWED, summed([]), WRITE, ebb=settings)
    status, messages, usage = run_capped(ebb, "--memory=16M", "--workers=2", cpu_seconds=60)
    assert (status, sum(row["n"] for row in ebb.rows())) == (0, 300_000), messages
    assert usage.peak_mib < 56


def test_a_join_tells_apart_keys_with_one_stored_hash(ebb):
    keys = [{"a": (0x7C << 56) + i * 7919 % 500, "b": 0x1CAD21F72C81, "c": 0} for i in range(1500)]
    ebb.write_rows("in/left", (key | {"n": 1} for key in keys))
    ebb.write_rows("in/right", keys[:400])
    sides = [step("ReadFromJson", name, path=f"in/{name}") for name in ("left", "right")]
    equalities = [{"left": name, "right": name} for name in "abc"]
    join = step("Join", equalities=equalities) | {"input": {"left": "left", "right": "right"}}
    ebb.write("pipeline.yaml", {"pipeline": {"transforms": [*sides, join, WRITE | {"input": "Join"}]}})
    ebb.run()
    assert sorted((row["a"], row["a0"]) for row in ebb.rows()) == sorted(
        [(key["a"],) * 2 for key in keys[:400]] * 3
    )
