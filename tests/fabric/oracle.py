"""What a cluster's wiring allows, and whether a job's choice of ports is as good. It knows nothing
of how the library chooses."""

import itertools
from ipaddress import ip_interface, ip_network
from typing import Iterable, Iterator, Optional, Sequence

from .generator import Scenario
from .ports import ACTIVE, Port

Place = tuple[int, str]  # a host and a device


def delivers(source: Port, target: Port) -> bool:
    """Between two active ports of one wire."""
    if not source.interface:
        return True
    own, theirs = ip_interface(source.address), ip_interface(target.address)
    if own.network == theirs.network:
        return True
    if not source.route or own.version != theirs.version:
        return False
    return source.route == "default" or theirs.ip in ip_network(source.route)


def maximal_cliques(
    links: dict[Place, set[Place]], clique: set[Place], open_: set[Place], closed: set[Place]
) -> Iterator[set[Place]]:
    """Bron and Kerbosch's search, with a pivot."""
    if not open_ and not closed:
        yield clique
        return
    pivot = max(open_ | closed, key=lambda place: len(links[place] & open_))
    for place in open_ - links[pivot]:
        near = links[place]
        yield from maximal_cliques(links, clique | {place}, open_ & near, closed & near)
        open_, closed = open_ - {place}, closed | {place}


class Oracle:
    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.hosts = range(len(scenario.ports))
        self.ports = {
            (host, port.device): port
            for host in self.hosts
            for port in scenario.ports[host]
            if port.device and port.state == ACTIVE
        }
        self._links: dict[Place, set[Place]] = {place: set() for place in self.ports}
        for a, b in itertools.combinations(self.ports, 2):
            p, q = self.ports[a], self.ports[b]
            deaf = a[0] == b[0] and p.interface and not (p.hears_own_host and q.hears_own_host)
            alike = p.wire == q.wire and bool(p.interface) == bool(q.interface)
            if alike and not deaf and delivers(p, q) and delivers(q, p):
                self._links[a].add(b)
                self._links[b].add(a)
        # The host and the GPU of each rank
        self.ranks = [(h, gpu) for h in self.hosts for gpu in scenario.gpus[: scenario.ranks[h]]]

    def reaches(self, place: Place, others: Iterable[Place]) -> bool:
        return all(other == place or other in self._links[place] for other in others)

    def best_rate(self) -> Optional[int]:
        """The most that the slowest port in use can have, or None if no connection is possible."""
        rates = sorted({port.gbps for port in self.ports.values()}, reverse=True)
        return next((rate for rate in rates if self._is_possible(rate)), None)

    def beside_gpus(self) -> Optional[list[Place]]:
        """Each rank's port, if all can have the one beside their GPU, and none has a faster one."""
        by_gpu = {(place[0], port.gpu): place for place, port in self.ports.items()}
        if not all(rank in by_gpu for rank in self.ranks):
            return None
        places = [by_gpu[rank] for rank in self.ranks]
        useful = {place for fabric in self._fabrics(0) for place in fabric}
        for place in places:
            fastest = max((self.ports[p].gbps for p in useful if p[0] == place[0]), default=0)
            if self.ports[place].gbps < fastest or not self.reaches(place, places):
                return None
        return places

    def faults(self, devices: Sequence[Sequence[str]]) -> Iterator[str]:
        """Of a choice of each rank's device on each rail."""
        chosen = [[(host, name) for name in row] for (host, _), row in zip(self.ranks, devices)]
        rails = list(zip(*chosen))
        if not all(p in self.ports and self.reaches(p, rail) for rail in rails for p in rail):
            yield "it took ports that do not reach each other"
            return
        if any(len(set(row)) != self.scenario.rails for row in chosen):
            yield "a rank does not have a port of its own for each rail"
        slowest = min(self.ports[place].gbps for row in chosen for place in row)
        if slowest != self.best_rate():
            yield f"its slowest port has {slowest} Gb/s, and could have {self.best_rate()}"
        if self.scenario.rails > 1:
            return
        if (ideal := self.beside_gpus()) and ideal != list(rails[0]):
            yield f"each rank could have the port beside its GPU: {[name for _, name in ideal]}"
        for rank, (host, gpu) in enumerate(self.ranks):
            others = [place for r, place in enumerate(rails[0]) if r != rank]
            own = self.ports[rails[0][rank]]
            for place, port in self.ports.items():
                better = (port.gbps, port.gpu == gpu) > (own.gbps, own.gpu == gpu)
                if place[0] == host and better and self.reaches(place, others):
                    yield f"rank {rank} could have {port.device}, which is faster or nearer"
                    return

    def _fabrics(self, rate: int) -> list[set[Place]]:
        """The largest sets of ports of that rate or more, on all hosts, that reach the set's ports
        on other hosts. Within a host that is not needed, as its ranks can share one port."""
        fast = {place for place, port in self.ports.items() if port.gbps >= rate}
        links = {a: {b for b in fast - {a} if a[0] == b[0] or b in self._links[a]} for a in fast}
        cliques = maximal_cliques(links, set(), fast, set())
        return [ports for ports in cliques if {host for host, _ in ports} == set(self.hosts)]

    def _is_possible(self, rate: int) -> bool:
        def has_a_port_for_each(host: int, fabrics: Sequence[set[Place]]) -> bool:
            """By Hall's theorem."""
            own = [{place for place in fabric if place[0] == host} for fabric in fabrics]
            sizes = range(1, len(own) + 1)
            subsets = (some for size in sizes for some in itertools.combinations(own, size))
            return all(len(set().union(*some)) >= len(some) for some in subsets)

        choices = itertools.combinations_with_replacement(self._fabrics(rate), self.scenario.rails)
        return any(all(has_a_port_for_each(h, fabrics) for h in self.hosts) for fabrics in choices)
