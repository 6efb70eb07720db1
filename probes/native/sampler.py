"""Samples the threads of a worker and its descendants, from the agent, while it answers a request.

A moment is a list of what each running thread did then: (process, activity, address).
"""
import collections
import errno
import os
import random
import signal
import sys
import threading
import time

from ..core import leftovers
from . import addresses, perf_events, threads

MYPY = False
if MYPY:
    from typing import Any, Dict, List, Optional, Sequence, Tuple
    Thread = Tuple[int, int]
    Sample = Tuple[int, str, int]

SHORTEST_LOOK = 0.002  # seconds between two looks at the threads
NEW_PROCESSES_EVERY = 0.1
STOP_PATIENCE = 0.1
MANY_FAULTS = 10  # for each sample of a thread; fewer cost it no noticeable time


class PerfEvents(object):
    """Disturbs the process least. Containers and some distributions forbid it."""

    def __init__(self, everyone, interval):
        # type: (List[Thread], float) -> None
        self.period = int(interval * 1e9)
        self.events = {}  # type: Dict[Thread, Optional[perf_events.Event]]
        self.taken = collections.defaultdict(list)  # type: Dict[Thread, List[Any]]
        try:
            for thread in everyone:
                self.follow(thread)
        except EnvironmentError:
            self.close()
            raise

    def follow(self, thread):
        # type: (Thread) -> None
        self.events[thread] = None
        try:
            self.events[thread] = perf_events.Event(thread[1], self.period)
        except EnvironmentError as error:
            if error.errno != errno.ESRCH:
                raise

    def look(self, everyone, running):
        # type: (List[Thread], List[Thread]) -> None
        for thread in running:
            if thread not in self.events:
                self.follow(thread)
        for thread, event in self.events.items():
            self.taken[thread] += event.take() if event else []

    def moments(self, used):
        # type: (Dict[Thread, Tuple[int, int, int]]) -> List[List[Sample]]
        """A hypervisor's pause looks like time in the kernel. The thread's own times tell apart."""
        self.look([], [])
        steps = collections.defaultdict(list)  # type: Dict[int, List[Sample]]
        for thread, taken in self.taken.items():
            in_code = [sample for sample in taken if not sample[2]]
            missed = [sample for sample in taken if sample[2]]
            _, user, system = used.get(thread, (0, 0, 0))
            if user:
                most = len(in_code) * system // user
                missed = random.sample(missed, min(most, len(missed)))
            for step, address, in_kernel in in_code + missed:
                doing = threads.SYSTEM if in_kernel else threads.OWN_CODE
                steps[step].append((thread[0], doing, address))
        return list(steps.values())

    def close(self):
        # type: () -> None
        for event in self.events.values():
            if event:
                event.close()


class StopAndRead(object):
    """Stops the process, and reads where each thread is. A parent may do that to its child."""

    def __init__(self, everyone):
        # type: (List[Thread]) -> None
        threads.position(*everyone[0])
        self.seen = []  # type: List[Dict[Thread, Sample]]

    def look(self, everyone, running):
        # type: (List[Thread], List[Thread]) -> None
        pids = set(pid for pid, _ in running)
        unread, moment = [thread for thread in everyone if thread[0] in pids], {}
        leftovers.send(pids, signal.SIGSTOP)
        try:
            deadline = time.time() + STOP_PATIENCE
            while unread and time.time() < deadline:
                try:
                    found = threads.position(*unread[-1])
                except OSError:
                    unread.pop()  # it has ended
                    continue
                if found is None:
                    time.sleep(0.00005)
                    continue
                thread = unread.pop()
                if found[0] == threads.OWN_CODE or thread in running:
                    moment[thread] = thread[0], found[0], found[2]
        finally:
            leftovers.send(pids, signal.SIGCONT)
        if moment:
            self.seen.append(moment)

    def moments(self, used):
        # type: (Dict[Thread, Tuple[int, int, int]]) -> List[List[Sample]]
        for thread, (faults, user, system) in used.items():
            own = [moment for moment in self.seen if thread in moment]
            if system and faults > MANY_FAULTS * len(own):
                self.mark_page_faults(thread, own, len(own) * system // (user + system))
        return [list(moment.values()) for moment in self.seen]

    def mark_page_faults(self, thread, own, in_kernel):
        # type: (Thread, List[Dict[Thread, Sample]], int) -> None
        """A thread that is stopped in a page fault shows the instruction that caused it.

        So those samples pile up on a few addresses, and the thread's times tell how many they are.
        """
        in_code = [moment for moment in own if moment[thread][1] == threads.OWN_CODE]
        counts = collections.Counter(moment[thread] for moment in in_code)
        in_code.sort(key=lambda moment: -counts[moment[thread]])
        for moment in in_code[:max(0, in_kernel - (len(own) - len(in_code)))]:
            moment[thread] = thread[0], threads.SYSTEM, moment[thread][2]

    def close(self):
        # type: () -> None
        pass


class Sampler(object):
    """For one request. It is made while the worker is paused.

    `below` leaves out the worker itself, which only runs a command. `strangers` are processes that
    we did not start: they take the worker's place, and are never paused.
    """

    def __init__(self, pid, interval, below=False, strangers=()):
        # type: (int, float, bool, Sequence[int]) -> None
        self.pid, self.interval, self.below, self.strangers = pid, interval, below, strangers
        self.spaces = {}  # type: Dict[int, addresses.Space]
        self.find_processes()
        self.first = self.statuses()
        self.last = dict(self.first)
        self.looks, self.asleep = 0, []  # type: Tuple[int, List[Sample]]
        self.ran_from, self.ran_until = sys.maxsize, 0  # places in `asleep`
        self.error = None  # type: Optional[Exception]
        self.finished, self.thread = False, threading.Thread(target=self.run)
        self.thread.daemon = True
        everyone = sorted(self.first) or [(pid, pid)]
        try:
            self.method = PerfEvents(everyone, interval)  # type: Any
        except EnvironmentError as refused:
            if strangers:
                raise OSError("perf_event_open: %s" % refused.strerror)
            try:
                self.method = StopAndRead(everyone)
            except EnvironmentError as error:
                raise OSError("perf_event_open: %s; /proc/PID/syscall: %s"
                              % (refused.strerror, error.strerror))

    def find_processes(self):
        # type: () -> None
        self.pids, self.searched = list(self.strangers) or leftovers.family(self.pid), time.time()
        for pid in self.pids:
            if pid not in self.spaces:
                self.spaces[pid] = addresses.Space(pid)
            elif self.below:  # a command may load its libraries and end within one request
                self.spaces[pid].refresh()
        if self.below:
            self.pids.remove(self.pid)

    def statuses(self):
        # type: () -> Dict[Thread, threads.Status]
        found = {}
        for pid in self.pids:
            for thread in threads.of(pid):
                try:
                    found[pid, thread] = threads.Status(pid, thread)
                except (OSError, IndexError):
                    pass  # it has ended
        return found

    def wait(self, everyone):
        # type: (List[Thread]) -> Sample
        """Where the time goes while no thread runs. Most of them only wait for another."""
        for pid, thread in sorted(everyone, key=lambda each: (each[0] != self.pid, each[1])):
            try:
                found = threads.position(pid, thread)
            except OSError:
                continue
            if found and found[0] != "thread":
                doing, stack, address = found
                if doing == "sleep":
                    return pid, doing, self.spaces[pid].caller(stack, address)
                return pid, "input", 0  # a page that comes from the disk is input too
        return self.pid, "thread", 0

    def look(self):
        # type: () -> None
        if time.time() > self.searched + NEW_PROCESSES_EVERY:
            self.find_processes()
        now = self.statuses()
        self.last.update(now)
        running = [thread for thread in now if now[thread].running]
        self.looks += 1
        if running:
            self.ran_from, self.ran_until = min(self.ran_from, len(self.asleep)), len(self.asleep)
        elif not self.strangers:  # an idle server is not slow
            self.asleep.append(self.wait(list(now)))
        self.method.look(list(now), running)

    def run(self):
        # type: () -> None
        try:
            while not self.finished:
                self.look()
                # Unevenly, so as not to keep step with a loop.
                time.sleep(max(self.interval, SHORTEST_LOOK) * random.uniform(0.2, 1))
        except Exception as error:
            self.error = error

    def start(self):
        # type: () -> None
        self.thread.start()

    def stop(self):
        # type: () -> None
        self.finished = True
        if self.thread.is_alive():
            self.thread.join()

    def recording(self):
        # type: () -> Dict[str, Any]
        """Each distinct sample is a site, and `moments` and `asleep` hold indices of sites."""
        used = {}
        for thread, last in self.last.items():
            first = self.first.get(thread)
            before = (first.faults, first.user, first.system) if first else (0, 0, 0)
            used[thread] = last.faults - before[0], last.user - before[1], last.system - before[2]
        try:
            if self.error:
                raise self.error
            moments = self.method.moments(used)
        finally:
            self.method.close()
        # Before and after its work, the input that it waits for is the agent's request.
        asleep = [sample for number, sample in enumerate(self.asleep)
                  if sample[1] != "input" or self.ran_from <= number < self.ran_until]
        counts = collections.Counter(sample for each in moments + [asleep] for sample in each)
        samples = [sample for sample, _ in counts.most_common()]
        index = dict((sample, number) for number, sample in enumerate(samples))
        return {
            "sites": addresses.sites(samples, self.spaces, self.pid),
            "moments": [[index[sample] for sample in moment] for moment in moments],
            "asleep": [index[sample] for sample in asleep],
            "looks": self.looks - len(self.asleep) + len(asleep),
            "faults": sum(faults for faults, _, _ in used.values()),
            "files": dict(item for pid, space in self.spaces.items()
                          if (pid != self.pid) == self.below for item in space.files().items()),
        }


def of_strangers(pids, interval, seconds):
    # type: (List[int], float, float) -> Dict[str, Any]
    """A recording of processes that someone else runs."""
    sampler = Sampler(pids[0], interval, strangers=pids)
    sampler.start()
    time.sleep(seconds)
    sampler.stop()
    return sampler.recording()
