"""Half an hour of kills, pauses, outages and full disks: exact rows, and flat memory, descriptors and disk.

EBB_SOAK_MINUTES and EBB_SOAK_SEED change the length and the faults. `pytest -s` shows the figures."""

import collections
import contextlib
import json
import os
import random
import signal
import statistics
import subprocess
import threading
import time

import psutil
import pytest
from harness import BINARY, Job, wait_until
from small_disks import SmallDisks
from soak_jobs import RATE, Jobs, event

pytestmark = [pytest.mark.services, pytest.mark.long]

SECONDS = 60 * float(os.environ.get("EBB_SOAK_MINUTES", "30"))
SEED = int(os.environ.get("EBB_SOAK_SEED", "1"))
DISKS = ["home", "state", "out"]
PATIENCE = 420  # Longer than the longest back-off.
TICKS = 2  # In a second.

# A gauge's median in the last quarter of the run may exceed its ninth decile in the first half by a tenth,
# and by this much more.
SLACK = {"KiB": 1024, "descriptors": 2, "threads": 2, "files": 32}


class Repeater(threading.Thread):
    """Calls `act` on a schedule, with the number of calls before."""

    def __init__(self, act, period):
        super().__init__(daemon=True)
        self.act, self.period = act, period
        self.finishing = threading.Event()
        self.has_failed = True
        self.start()

    def run(self):
        start, count = time.monotonic(), 0
        while not self.finishing.wait(start + count * self.period - time.monotonic()):
            self.act(count)
            count += 1
        self.has_failed = False

    def finish(self):
        self.finishing.set()
        self.join()
        assert not self.has_failed


class Input:
    """Every event goes to a topic, a growing file and rotated files; a few go to the jobs that sleep."""

    def __init__(self, jobs, kafka):
        self.jobs = jobs
        self.folder = jobs.root / "in"
        self.folder.mkdir()
        self.producer = kafka.producer(**{"message.timeout.ms": 0})
        self.busy, self.rare, self.failures = [], [], []
        self.rotated = {}  # The number of events up to each file's end.

    def send(self, events, topic, *files):
        lines = [json.dumps(each) + "\n" for each in events]
        for each, line in zip(events, lines, strict=True):
            self.producer.produce(
                topic.name,
                line,
                partition=each["id"] % topic.partitions,
                on_delivery=lambda failure, _: failure and self.failures.append(failure),
            )
        self.producer.poll(0)
        for name in files:
            with (self.folder / name).open("a") as file:
                file.writelines(lines)

    def tick(self, count):
        events = [event(len(self.busy) + index) for index in range(RATE // TICKS)]
        current = f"rotated-{count // (5 * TICKS)}"
        self.send(events, self.jobs.busy, "busy", current)
        self.busy += events
        self.rotated[current] = len(self.busy)
        if count % (3 * TICKS) == 0:
            self.send(events[:4], self.jobs.rare, "rare")
            self.rare += events[:4]
        self.jobs.take_files()
        self.remove_copied(current)

    def remove_copied(self, current):
        copied = self.jobs.taken["out/copy"]
        oldest = next(iter(self.rotated))
        end = self.rotated[oldest]
        if oldest != current and sum(number < end for (number,) in copied[max(end - 20_000, 0) :]) >= min(
            end, 20_000
        ):
            (self.folder / oldest).unlink()
            del self.rotated[oldest]


class Gauges:
    def __init__(self):
        self.start = time.monotonic()
        self.samples = collections.defaultdict(lambda: [[], [], [], []])  # For each quarter of the run.

    def note(self, what, **values):
        quarter = min(int(4 * (time.monotonic() - self.start) / SECONDS), 3)
        for unit, value in values.items():
            self.samples[what, unit][quarter].append(value)

    def note_process(self, what, pid):
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            memory = process.memory_info()
            private = (memory.rss - memory.shared) // 1024
            self.note(what, KiB=private, descriptors=process.num_fds(), threads=process.num_threads())

    def note_folder(self, what, folder):
        sizes = []
        for parent, _, names in os.walk(folder):
            for name in set(names) - {"filler"}:
                with contextlib.suppress(FileNotFoundError):
                    sizes.append(os.lstat(f"{parent}/{name}").st_blocks // 2)
        self.note(what, KiB=sum(sizes), files=len(sizes))

    def rising(self):
        """Prints each gauge's median in each quarter, and returns those that rose."""
        found = []
        for (what, unit), quarters in sorted(self.samples.items()):
            medians = [statistics.median_low(samples or [0]) for samples in quarters]
            peak = max(max(samples, default=0) for samples in quarters)
            print(f"{what + ', ' + unit:36}", *(f"{median:7}" for median in medians), f"  peak {peak}")
            early = statistics.quantiles(quarters[0] + quarters[1], n=10)[-1]
            if medians[3] > 1.1 * early + SLACK[unit]:
                found.append((what, unit, medians))
        return found


class Soak:
    def __init__(self, ebb, disks, kafka, postgres):
        self.ebb, self.disks, self.kafka, self.postgres = ebb, disks, kafka, postgres
        self.random = random.Random(SEED)
        self.jobs = Jobs(disks.root, kafka, postgres)
        self.input = Input(self.jobs, kafka)
        self.gauges = Gauges()
        self.faults = collections.Counter()
        self.workers = {}
        self.start_server()
        for name, flags in Jobs.SERVED.items():
            self.call("submit", f"{name}.yaml", f"--job-name={name}", f"--state=state/{name}", *flags)
        # It has a process and a disk of its own, so that one worker lives through the whole run.
        self.steady = self.start("run", "steady.yaml", "--job-name=steady", "--memory=1M", home="steady")

    def environment(self, home):
        return self.ebb.env | {"EBB_HOME": str(self.ebb.directory / home)}

    def start(self, *arguments, home="home"):
        log_path = self.ebb.directory / f"{arguments[0]}-{len(self.ebb.jobs)}.log"
        self.ebb.jobs.append(
            Job([*self.disks.enter, BINARY, *arguments], log_path, env=self.environment(home))
        )
        return self.ebb.jobs[-1]

    def call(self, *arguments, home="home"):
        command = [*self.disks.enter, BINARY, *arguments]
        done = subprocess.run(
            command, env=self.environment(home), capture_output=True, text=True, timeout=PATIENCE, check=False
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def start_server(self):
        ports = self.ebb.directory / "ports.json"
        ports.unlink(missing_ok=True)
        self.server = self.start("serve", "--job-port=0", "--http-port=0", f"--port-file={ports}")
        wait_until(lambda: ports.exists() or self.server.poll() is not None, "the server")

    def statuses(self):
        assert self.server.poll() is None, self.server.log
        assert self.steady.poll() in (None, 0), self.steady.log
        jobs = json.loads(self.call("jobs", "--json"))
        assert [job for job in jobs if job["state"] == "failed"] == []
        self.workers = {job["job"]: job["pid"] for job in jobs if job["pid"]}
        return jobs

    def await_recovery(self):
        """Every job must get going again by itself."""
        deadline = time.monotonic() + PATIENCE
        while unwell := [job for job in self.statuses() if job["error"] or job["state"] == "blocked"]:
            assert time.monotonic() < deadline, unwell
            time.sleep(1)

    def measure(self, _):
        self.gauges.note_process("server", self.server.pid)
        self.gauges.note_process("steady: supervisor", self.steady.pid)
        if worker := self.steady.worker:
            self.gauges.note_process("steady: worker", worker.pid)
        for name in {"totals", "copy", "spill"} & (workers := self.workers).keys():
            self.gauges.note_process(f"{name}: worker", workers[name])
        for folder in [
            "home",
            "home/logs",
            "home/ledger",
            "home/history",
            "out",
            "steady",
            *(f"state/{name}" for name in Jobs.SERVED),
        ]:
            self.gauges.note_folder(f"disk: {folder}", self.disks.root / folder)

    def linger(self, longest):
        time.sleep(self.random.uniform(0.1, 1) * longest)

    def children(self):
        """Workers, watchers and errands. There is none while every job backs off."""
        return psutil.Process(self.server.pid).children()

    def any_child(self, children=None):
        children = children or wait_until(self.children, "a worker", PATIENCE)
        return children[int(self.random.random() * len(children))]

    def kill_worker(self, children=None):
        with contextlib.suppress(psutil.NoSuchProcess):
            self.any_child(children).kill()

    def kill_server(self):
        self.server.send_signal(self.random.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM]))
        self.server.wait(PATIENCE)
        self.linger(3)
        self.start_server()

    def pause(self):
        paused = self.random.choice([self.any_child(), psutil.Process(self.server.pid), self.steady.worker])
        with contextlib.suppress(psutil.NoSuchProcess):
            paused.suspend()
            self.linger(15)
            paused.resume()

    def lose_broker(self):
        if self.random.random() < 0.5:
            with self.kafka.frozen():
                self.linger(20)
        else:
            self.random.choice([self.kafka.crash, self.kafka.stop])()
            self.linger(10)
            self.kafka.start()

    def lose_database(self):
        self.postgres.server.crash()
        self.linger(15)
        self.postgres.server.start()

    def fill_disk(self, name):
        with self.disks.full(name) as fill:
            for _ in range(self.random.randint(20, 100)):
                time.sleep(0.1)
                fill()
            # So that a worker starts on the full disk. If none is left, all of them do.
            if children := self.children():
                self.kill_worker(children)
            self.linger(2)

    def suffer(self):
        """The server is killed only in the first quarter, so that a leak in it has time to show."""
        self.await_recovery()
        steady_worker = wait_until(lambda: self.steady.worker, "the steady job")
        deck = []
        while (elapsed := time.monotonic() - self.gauges.start) < SECONDS:
            if not deck:
                deck = [("kill_worker",)] * 8 + [("pause",), ("kill_server",)] * 3
                deck += [("lose_broker",), ("lose_database",), *(("fill_disk", name) for name in DISKS)]
                self.random.shuffle(deck)
            fault, *arguments = deck.pop()
            if fault != "kill_server" or elapsed < SECONDS / 4:
                self.faults[" ".join([fault, *arguments])] += 1
                getattr(self, fault)(*arguments)
                self.await_recovery()
                self.linger(6)
        assert steady_worker.is_running(), self.steady.log

    def drain(self):
        assert self.input.producer.flush(PATIENCE) == 0 and not self.input.failures
        for name in Jobs.SERVED:
            self.call("drain", name)
        self.call("drain", "steady", home="steady")


@pytest.fixture
def disks(ebb):
    small = SmallDisks(ebb.directory, DISKS, "64m")
    yield small
    ebb.kill_all()
    small.close()


def test_jobs_stay_exact_and_flat_through_every_fault(ebb, disks, kafka, postgres):
    soak = Soak(ebb, disks, kafka, postgres)
    repeaters = [Repeater(soak.input.tick, 1 / TICKS), Repeater(soak.measure, 2)]
    try:
        soak.suffer()
    finally:
        for repeater in repeaters:
            repeater.finish()
        print(f"\n{len(soak.input.busy):,} events; faults: {dict(soak.faults)}")
        rising = soak.gauges.rising()
    soak.drain()
    print({job["job"]: f"{job['wakes']} wakes, {job['restarts']} restarts" for job in soak.statuses()})
    soak.jobs.check(soak.input.busy, soak.input.rare)
    assert all(job["wakes"] for job in soak.statuses() if job["job"] in ("nap", "doze"))
    costs = json.loads(soak.call("cost", "report", "--json"))
    assert all(name in json.dumps(costs) for name in Jobs.SERVED), "the ledger outlives a full disk"
    assert rising == []
