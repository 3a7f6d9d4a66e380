"""Many jobs under `ebb serve`, and the same commands on a job under `ebb run`."""

import contextlib
import json
import os
import re
import signal
import sqlite3
import time

import pytest
from harness import step, wait_until
from streams import READ, WRITE, append, await_numbers, children, numbers, submit, windowed, write_stream


def listed(ebb):
    return {job["job"]: job["phase"] for job in json.loads(ebb.call("jobs", "--json").stdout)}


@pytest.fixture(params=["serve", "run"])
def launch(request, ebb, start_server):
    """Starts pipeline.yaml as the job `j`, in both ways."""

    def start(*flags):
        if request.param == "run":
            ebb.start("--job-name=j", *flags)
        else:
            start_server()
            submit(ebb, *flags)

    yield start
    ebb.call("cancel", "j", status=None)


def test_stop_leaves_windows_open_and_resume_and_drain_go_on(ebb, launch):
    write_stream(ebb, *windowed("60s"))
    append(ebb, 1, t=10)
    launch("--labels=team=risk,env=")
    status = ebb.await_status("j", state="running", rows_in=1)
    assert (status["labels"], status["watermark"]) == ({"team": "risk", "env": ""}, "1970-01-01T00:00:10Z")
    assert json.loads(ebb.call("stop", "j", "--json").stdout)["state"] == "stopped"
    append(ebb, 2, t=20)
    ebb.call("resume", "j")
    ebb.await_status("j", state="running", rows_in=2)
    assert numbers(ebb) == []
    ebb.call("drain", "j")
    assert (numbers(ebb), ebb.status("j")["state"], listed(ebb)) == ([3], "done", {"j": "drained"})
    assert "starting job 'j'" in ebb.call("logs", "j", "--follow").stdout
    assert "label      team=risk" in ebb.call("status", "j").stdout
    assert ebb.call("jobs").stdout.splitlines()[1].split()[:2] == ["j", "drained"]


def test_cancel_is_for_good_and_closes_no_window(ebb, launch):
    write_stream(ebb, *windowed("60s"))
    append(ebb, 1)
    launch("--idle-after=0")
    ebb.await_status("j", state="sleeping", rows_in=1)
    ebb.call("cancel", "j")
    assert (numbers(ebb), ebb.status("j")["state"], listed(ebb)) == ([], "stopped", {"j": "cancelled"})
    assert "was cancelled" in ebb.call("resume", "j", status=2).stderr


def test_submitting_again_updates_and_a_refused_edit_leaves_the_job_running(ebb, launch):
    write_stream(ebb, *windowed("60s"))
    append(ebb, 1, t=10)
    launch()
    ebb.await_status("j", rows_in=1)
    ebb.call("submit", "pipeline.yaml", "--job-name=j")
    wait_until(lambda: "resuming job" in ebb.call("logs", "j").stdout, "the second worker")
    worker = ebb.status("j")["pid"]

    write_stream(ebb, *windowed("30s"))
    assert "the checkpoint holds its open windows" in submit(ebb, status=2).stderr
    assert "give the same --state" in submit(ebb, "--state=elsewhere", status=2).stderr
    assert ebb.status("j")["pid"] == worker

    write_stream(ebb, step("Filter", language="python", keep="n != 2"), *windowed("60s"))
    submit(ebb)
    wait_until(lambda: ebb.status("j")["pid"] not in (worker, None), "the third worker")
    append(ebb, 2, 4, t=20)
    append(ebb, 8, t=60)
    await_numbers(ebb, 5)


def test_an_edit_that_is_refused_only_by_the_last_checkpoint_is_undone(ebb, start_server):
    start_server()
    write_stream(ebb, *windowed("60s"))
    append(ebb)
    submit(ebb)
    ebb.await_status("j", has_begun=True)
    append(ebb, 1, t=10)  # Gives no output, so it waits 10 s for a checkpoint.
    ebb.await_status("j", rows_in=1)
    write_stream(ebb, *windowed("30s"))
    submit(ebb, status=None)
    append(ebb, 2, t=40)
    append(ebb, 4, t=60)
    await_numbers(ebb, 3)


def test_a_killed_worker_is_replaced(ebb, launch):
    write_stream(ebb)
    append(ebb, 1)
    launch()
    os.kill(ebb.await_status("j", rows_out=1)["pid"], signal.SIGKILL)
    append(ebb, 2)
    await_numbers(ebb, 1, 2)
    assert ebb.status("j")["restarts"] == 1


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_jobs_survive_a_restart_of_the_server(ebb, start_server, end):
    server = start_server()
    write_stream(ebb)
    append(ebb, 1)
    submit(ebb, "--reset")
    ebb.chain(READ, step("WriteToJson", path="other/result"), options={"streaming": True})
    submit(ebb, name="paused")
    (ebb.directory / "pipeline.yaml").unlink()
    ebb.await_status("j", rows_out=1)
    ebb.call("stop", "paused")
    getattr(server, end)()
    server.wait()
    assert ebb.status("j")["reason"] == "it goes on when the server starts"
    append(ebb, 2)
    start_server()
    await_numbers(ebb, 1, 2)
    assert listed(ebb) == {"j": "running", "paused": "stopped"}


def test_a_failing_stream_backs_off_and_disturbs_no_other(ebb, start_server):
    start_server()
    write_stream(ebb)
    append(ebb, 1)
    submit(ebb, name="good")
    ebb.write("broken/a.jsonl", b'{"n": 1}\n{"n": 2}\n')
    ebb.chain(step("ReadFromJson", path="broken/*"), step("WriteToJson", path="other/result"))
    submit(ebb, "--streaming", name="bad")
    await_numbers(ebb, 1, 2, prefix="other/result")
    whole = (ebb.directory / "broken/a.jsonl").read_bytes()
    ebb.write("broken/a.jsonl", b"")
    wait_until(lambda: "restarting in 400ms" in ebb.call("logs", "bad").stdout, "the third failure")
    assert ebb.status("good")["restarts"] == 0
    ebb.write("broken/a.jsonl", whole + b'{"n": 3}\n')
    await_numbers(ebb, 1, 2, 3, prefix="other/result")
    ebb.await_status("bad", state="running", error=None)


def test_brief_faults_with_work_between_them_do_not_add_up_to_a_long_pause(ebb, start_server):
    def pauses():
        return re.findall(r"restarting in (\w+)", ebb.call("logs", "j").stdout)

    start_server()
    lines = [b'{"n": %d}\n' % n for n in range(5)]
    ebb.write("in/a.jsonl", b"".join(lines[:2]))
    ebb.chain(step("ReadFromJson", path="in/*"), step("WriteToJson", path="out/result"))
    submit(ebb, "--streaming")
    await_numbers(ebb, 0, 1)
    ebb.write("in/a.jsonl", b"")
    wait_until(lambda: "400ms" in pauses(), "the third failure")
    ebb.write("in/a.jsonl", b"".join(lines[:2]))
    for count in (3, 4, 5):
        with (ebb.directory / "in/a.jsonl").open("ab") as file:
            file.write(lines[count - 1])
        await_numbers(ebb, *range(count))
    time.sleep(10)
    earlier = len(pauses())
    ebb.write("in/a.jsonl", b"")
    assert wait_until(lambda: pauses()[earlier:], "the next failure")[0] == "100ms"


def test_a_bounded_job_is_done_or_failed_and_never_restarted(ebb, start_server):
    start_server()
    write_stream(ebb, streaming=False)
    append(ebb, 0)
    assert submit(ebb).stdout == "j\n"
    assert ebb.await_status("j", state="done")["rows_out"] == 1
    ebb.chain(READ, step("MapToFields", language="python", fields={"n": "1 // n"}), WRITE)
    submit(ebb)
    failed = ebb.await_status("j", state="failed", restarts=0)
    assert "division" in failed["error"]
    assert "division" in ebb.call("logs", "j").stdout
    assert "no state to go on from" in ebb.call("resume", "j", status=2).stderr


def test_what_a_job_prints_goes_to_its_log(ebb, start_server):
    start_server()
    ebb.chain(step("Create", elements=[{"n": 41}]), step("LogForTesting"))
    submit(ebb)
    assert "41" in ebb.call("logs", "j", "--follow").stdout


def test_idle_streams_make_room_for_jobs_that_wait(ebb, start_server):
    server = start_server("--max-running=1")
    write_stream(ebb)
    append(ebb, 1)
    for name in "abc":
        ebb.chain(READ, step("WriteToJson", path=f"{name}/result"))
        submit(ebb, "--streaming", "--idle-after=1h", name=name)
    for name in "abc":
        await_numbers(ebb, 1, prefix=f"{name}/result")
    assert listed(ebb) == {"a": "sleeping", "b": "sleeping", "c": "running"}
    assert len(children(server, "watcher")) == 1


def test_the_server_takes_over_a_job_that_ebb_run_left(ebb, start_server):
    write_stream(ebb)
    job = ebb.start("--job-name=j")
    ebb.await_status("j", state="running")
    job.stop()
    start_server()
    ebb.call("resume", "j")
    append(ebb, 1)
    await_numbers(ebb, 1)
    assert ebb.status("j")["host"] == "server"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["status", "nobody"], "there is no job 'nobody'"),
        (["logs", "../x"], "there is no job '../x'"),
        (["stop"], "name a job"),
        (["stop", "a", "b"], "takes one job"),
        (["jobs", "a"], "takes no job"),
        (["status", "a", "--follow"], "unknown flag --follow"),
        (["run", "pipeline.yaml", "--watch-only"], "only `ebb submit`"),
        (["run", "pipeline.yaml", "--labels=Team=a"], "'Team=a' is not KEY=VALUE"),
        (["run", "pipeline.yaml", "--labels=a"], "'a' is not KEY=VALUE"),
        (["run", "pipeline.yaml", "--labels=a=b,a=c"], "the label 'a' is given twice"),
        (["worker", "99"], "only Ebb itself"),
        (["watcher"], "only Ebb itself"),
    ],
)
def test_a_wrong_call(ebb, words, message):
    write_stream(ebb)
    assert message in ebb.call(*words, status=2).stderr


def test_submit_needs_a_server(ebb):
    write_stream(ebb)
    assert "start one with `ebb serve`" in submit(ebb, status=1).stderr
    assert listed(ebb) == {}


def test_the_job_list_is_private_and_one_from_a_later_version_is_left_alone(ebb):
    write_stream(ebb)
    append(ebb, 1)
    ebb.run("--available-now")
    path = ebb.directory / "home/jobs.db"
    assert path.stat().st_mode & 0o077 == 0
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 2")
    assert "later version of Ebb" in ebb.call("jobs", status=1).stderr
    append(ebb, 2)
    assert "will not find this job" in ebb.run("--available-now").stderr
    assert numbers(ebb) == [1, 2]


def test_only_the_latest_thousand_spent_jobs_are_kept(ebb, start_server):
    start_server()
    ebb.chain(step("Create", elements=[1]), step("LogForTesting"))
    submit(ebb, name="first")
    ebb.await_status("first", state="done")
    with contextlib.closing(sqlite3.connect(ebb.directory / "home/jobs.db")) as database, database:
        copy = (
            "INSERT INTO jobs SELECT ?1, host, submitted_at, spent_at + 1, json_set(record, '$.job', ?1), "
            "call FROM jobs WHERE name = 'first'"
        )
        database.executemany(copy, [(f"copy-{i}",) for i in range(999)])
    submit(ebb, name="last")
    wait_until(lambda: "first" not in listed(ebb), "the oldest to be forgotten")
    assert len(listed(ebb)) == 1000
    assert [path.name for path in (ebb.directory / "home/logs").iterdir()] == ["last.jsonl"]
