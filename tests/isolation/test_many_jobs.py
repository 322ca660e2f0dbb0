"""A root's work grows in proportion to the jobs that wait at it."""

from harness import wait_until
from harness.crowd import BARRIER, call, join


def test_a_job_costs_no_more_when_thousands_already_wait(cluster, crowd):
    root, *hosts = cluster.daemons("root", "a", "b", "c", max_user_jobs=20_000)

    def work_for(jobs):
        """The root's own processor time, which other processes do not add to."""
        before = root.daemon.cpu_seconds()
        for job in jobs:
            crowd.connect(hosts[job % 3], join(job, 0, 2, "root"), call(BARRIER, []))
        wait_until(lambda: root.metric("jobs") == jobs.stop, "the jobs to wait")
        return root.daemon.cpu_seconds() - before

    first = work_for(range(4000))
    assert first + work_for(range(4000, 10_000)) <= 3 * 2.5 * first
