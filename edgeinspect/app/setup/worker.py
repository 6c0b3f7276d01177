"""The process of a set-up job. It reports on standard output, one JSON object a line."""

import json
import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

from edgeinspect.core.errors import EdgeInspectError
from edgeinspect.system.priority import extend_niceness_to_session, use_batch_scheduling

NICENESS = 19


def main() -> None:
    order = json.loads(sys.argv[1])
    reports = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # A library may print.
    if order["beside_station"]:
        _yield_to_inspection()
    threading.Thread(target=_end_with_parent, daemon=True).start()

    # These load numpy and ONNX Runtime, whose threads must inherit the low priority.
    from edgeinspect.app.setup.steps import teach_draft, validate_draft
    from edgeinspect.app.setup.workspace import Workspace

    def progress(share: float) -> None:
        print(json.dumps({"share": round(share, 3)}), file=reports)

    workspace = Workspace(Path(order["config"]), order["recipe"])
    try:
        if order["kind"] == "teach":
            teach_draft(workspace, progress, fast=order["fast"])
        else:
            validate_draft(workspace, progress)
    except (EdgeInspectError, OSError) as error:
        print(json.dumps({"error": str(error)}), file=reports)
        sys.exit(2)


def _yield_to_inspection() -> None:
    """Takes the lowest priority, and makes this the first process to go if memory runs out."""
    os.nice(NICENESS - os.nice(0))
    extend_niceness_to_session()
    use_batch_scheduling()
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    main()
