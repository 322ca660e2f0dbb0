"""Running a driver, and what a trial gives."""

import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, field


class TrialError(Exception):
    pass


@dataclass
class Outcome:
    samples_ms: list[float] = field(default_factory=list)  # one for each job, in order
    late: list[bool] = field(default_factory=list)  # whether a rank missed that job's release
    busiest_ms: list[float] = field(default_factory=list)  # of any server's processor time, or 0
    measures: dict[str, float] = field(default_factory=dict)

    def extend(self, later: "Outcome", first: int = 0) -> None:
        self.samples_ms += later.samples_ms[first:]
        self.late += later.late[first:]
        self.busiest_ms += later.busiest_ms[first:]


def drive(command: Sequence[object], jobs: int) -> Outcome:
    # A file, because a driver's server keeps a pipe open after the driver has ended.
    with open("samples", "w+") as output:
        status = subprocess.run([str(word) for word in command], stdout=output).returncode
        output.seek(0)
        samples = [line.split() for line in output if line.startswith("sample ")]
    if status != 0 or len(samples) != jobs:
        raise TrialError(f"the driver gave {len(samples)} of {jobs} samples, and status {status}")
    _, times, late, busiest = zip(*samples)
    return Outcome(list(map(float, times)), [n != "0" for n in late], list(map(float, busiest)))
