"""A modelled host's /sys: two sockets with four PCIe switches each. A switch has a GPU, and that
GPU's adapters."""

import os
import shutil
from pathlib import Path
from typing import Mapping, Sequence

from .ports import ACTIVE, DOWN, INIT, Port

GPUS = 8
Hop = tuple[int, int]  # a bus, and a device on it


def switched(gpu: int, leaf: int) -> list[Hop]:
    bus = 0x10 * (gpu + 1)
    return [(bus, 1), (bus + 1, 0), (bus + 2, leaf), (bus + 3 + leaf, 0)]


def pci_address(hop: Hop) -> str:
    return "0000:{:02x}:{:02x}.0".format(*hop)


def gpu_address(gpu: int) -> str:
    return pci_address(switched(gpu, 0)[-1])


def write_files(folder: str, files: Mapping[str, object]) -> None:
    os.makedirs(folder, exist_ok=True)
    for name, value in files.items():  # the generated clusters make this worth doing cheaply
        file = os.open(f"{folder}/{name}", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644)
        os.write(file, f"{value}\n".encode())
        os.close(file)


class Sysfs:
    def __init__(self, root: Path) -> None:
        self.root = root
        cpus = sorted(os.sched_getaffinity(0))  # real ones, so that an unpinned rank is near both
        self._nodes = [",".join(map(str, half or cpus)) for half in (cpus[0::2], cpus[1::2])]
        self._bridges: set[str] = set()
        self._cards: list[str] = []
        for folder in ("devices/system/cpu", "bus/pci/devices", "class/net", "class/infiniband"):
            (root / folder).mkdir(parents=True)
        for node, text in enumerate(self._nodes):
            write_files(f"{root}/devices/system/node/node{node}", {"cpulist": text})
        for driver in ("nvidia", "adapter"):
            write_files(f"{root}/bus/pci/drivers/{driver}/module", {"version": "2.0"})
        for gpu in range(GPUS):
            self._add_pci(switched(gpu, 0), "0x030200", 0x10DE)

    def show(self, ports: Sequence[Port]) -> None:
        """In place of those that it had."""
        for card in self._cards:
            shutil.rmtree(f"{self.root}/{card}")
            os.unlink(f"{self.root}/bus/pci/devices/{os.path.basename(card)}")
        for link in self.root.glob("class/*/*"):
            link.unlink()
        self._cards = []
        for slot, port in enumerate(ports):
            leaf = 1 + sum(other.gpu == port.gpu for other in ports[:slot])
            hops = [(0, leaf), (leaf, 0)] if port.gpu is None else switched(port.gpu, leaf)
            kind = "0x020000" if port.interface else "0x020700"
            self._cards.append(self._add_pci(hops, kind, port.vendor))
            for group, name in (("net", port.interface), ("infiniband", port.device)):
                if name:
                    folder = f"{self._cards[-1]}/{group}/{name}"
                    os.makedirs(f"{self.root}/{folder}")
                    os.symlink(f"../../{folder}", f"{self.root}/class/{group}/{name}")
                    card = os.path.basename(self._cards[-1])
                    os.symlink(f"../../../{card}", f"{self.root}/{folder}/device")
            self.update(port)

    def update(self, port: Port) -> None:
        if port.interface:
            write_files(f"{self.root}/class/net/{port.interface}", {"speed": port.gbps * 1000})
        if not port.device:
            return
        device = f"{self.root}/class/infiniband/{port.device}"
        lanes = {50: "1X HDR", 200: "4X HDR", 400: "4X NDR"}.get(port.gbps)
        state = {DOWN: "DOWN", INIT: "INIT", ACTIVE: "ACTIVE"}[port.state]
        write_files(device, {"fw_ver": "1.0.0", "board_id": "MODEL", "node_type": "1: CA"})
        attributes = {
            "state": f"{port.state}: {state}",
            "rate": f"{port.gbps} Gb/sec ({lanes or f'{port.gbps // 25}X EDR'})",
            "link_layer": "Ethernet" if port.interface else "InfiniBand",
            "lid": hex(port.lid),
            "sm_lid": hex(port.sm_lid),
        }
        write_files(f"{device}/ports/1", attributes)

    def _add_pci(self, hops: Sequence[Hop], kind: str, vendor: int) -> str:
        """With the bridges that lead to it. Gives its folder."""
        folder, node = f"devices/pci0000:{hops[0][0]:02x}", hops[0][0] // 0x50 % 2
        for hop in hops:
            folder += f"/{pci_address(hop)}"
            if folder in self._bridges:
                continue
            last = hop == hops[-1]
            if not last:
                self._bridges.add(folder)
            attributes = {
                "class": kind if last else "0x060400",
                "vendor": f"{vendor if last else 0x1000:#06x}",
                "device": "0x1021",
                "numa_node": node,
                "local_cpulist": self._nodes[node],
                "current_link_width": 16,
                "current_link_speed": "32.0 GT/s PCIe",
            }
            write_files(f"{self.root}/{folder}", attributes)
            if last:
                driver = "nvidia" if kind.startswith("0x03") else "adapter"
                os.symlink(f"/sys/bus/pci/drivers/{driver}", f"{self.root}/{folder}/driver")
            os.symlink(f"../../../{folder}", f"{self.root}/bus/pci/devices/{pci_address(hop)}")
        return folder
