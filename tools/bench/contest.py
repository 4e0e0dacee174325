"""Has several tools quantize one model, scores their files, and times them in one run."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bench.peers import PEERS
from bench.runs import BINARY, measure, peer_command
from bench.runtimes import RUNTIMES, speedups

# With "agreement" in percent. Empty if the tool fails or its model does not run.
Scores = dict[str, Any]


@dataclass(frozen=True)
class Contest:
    folder: Path
    samples: int
    runtime: str
    score: Callable[[Path], Scores]
    reuses_peers: bool
    # More flags for `static`, by the name under which it enters with them.
    variants: Mapping[str, Sequence[str | Path]] = field(default_factory=dict)

    def file(self, tool: str) -> Path:
        """A peer writes the same file for every runtime."""
        name = tool if tool in PEERS else f"{tool}-{self.runtime}"
        return self.folder / "bench" / f"{name}.onnx"

    def report(self, tool: str) -> Path:
        """Of one of our commands."""
        return self.file(tool).with_suffix(".report.json")

    def run(self, tools: Iterable[str]) -> dict[str, Scores]:
        """A tool is a peer, a variant, or our command `static` or `dynamic`."""
        results = {tool: self._enter(tool) for tool in tools}
        timed = [tool for tool, scores in results.items() if scores]
        load = RUNTIMES[self.runtime]
        feeds = dict(np.load(min(self.folder.glob("calib/*.npz"))))
        runners = [load(self.file(tool)) for tool in timed]
        for tool, ratio in zip(timed, speedups(load(self.folder / "model.onnx"), runners, feeds)):
            results[tool]["speedup"] = ratio
        return results

    def _command(self, tool: str) -> list[str | Path]:
        if tool in PEERS:
            return peer_command(tool, self.folder, self.file(tool), self.samples)
        own = ["static", *self.variants[tool]] if tool in self.variants else [tool]
        command: list[str | Path] = [BINARY, *own, "--report", self.report(tool)]
        if tool != "dynamic":
            command += ["--target", self.runtime, "--calib", self.folder / "calib"]
            command += ["--samples", str(self.samples)]
        return [*command, self.folder / "model.onnx", self.file(tool)]

    def _enter(self, tool: str) -> Scores:
        out = self.file(tool)
        out.parent.mkdir(exist_ok=True)
        saved = out.with_name(f"{tool}-{self.runtime}.json")
        if not (self.reuses_peers and tool in PEERS and out.exists()):
            for stale in (out, saved):
                stale.unlink(missing_ok=True)
            if not measure(self._command(tool), out.with_suffix(".log")).succeeded:
                return {}
        if not saved.exists():
            try:
                saved.write_text(json.dumps(self.score(out)))
            except Exception as error:  # The runtimes' errors share no narrower base.
                print(f"{out}: {error}", file=sys.stderr)
                return {}
        return dict(json.loads(saved.read_text()))


def cell(scores: Scores | None) -> str:
    """Blank for a tool that did not enter."""
    if scores is None:
        return ""
    return f"{scores['agreement']:.1f} ({scores['speedup']:.2f}x)" if scores else "fails"


def lead(results: dict[str, Scores], tool: str, peers: Iterable[str]) -> str:
    """A tool's speed over that of the fastest of those peers."""
    speeds = [results[peer]["speedup"] for peer in peers if results.get(peer)]
    return f"{results[tool]['speedup'] / max(speeds):.2f}x" if speeds and results.get(tool) else ""
