"""The manifests of the manual's page on Kubernetes, and what their controllers make of them."""

import re
from typing import Any

import yaml  # type: ignore[import]
from harness.manual import Page


def objects() -> dict[str, Any]:
    """By their kind."""
    blocks = Page("docs/programs/kubernetes.md").blocks("yaml")
    return {each["kind"]: each for block in blocks for each in yaml.safe_load_all(block)}


def variables(container: Any, labels: dict[str, str], secret: str) -> dict[str, str]:
    """As the kubelet fills them in."""

    def value(entry: Any) -> str:
        if "value" in entry:
            return str(entry["value"])
        if "secretKeyRef" in entry["valueFrom"]:
            return secret + "\n"
        path = entry["valueFrom"]["fieldRef"]["fieldPath"]
        return labels[re.findall(r"^metadata\.labels\['(.*)'\]$", path)[0]]

    return {entry["name"]: value(entry) for entry in container["env"]}
