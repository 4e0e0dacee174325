"""A stored file of costs, and files made from it."""

import json

from harness import ROOT

STORED = ROOT / "tests" / "data" / "costs" / "version-1.json"


def costs_with(folder, int8_factor=1, **members):
    """The stored costs, for a CPU on which integer kernels take so many times as long."""
    costs = json.loads(STORED.read_text()) | members
    for rates in costs["int8"].values():
        rates |= {amount: rate * int8_factor for amount, rate in rates.items()}
    (folder / "costs.json").write_text(json.dumps(costs))
    return "--costs", folder / "costs.json"
