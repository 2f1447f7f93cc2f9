"""`tabulate`: the tables of the kerr waveform, from pybhpt."""

from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from decode_ray.config.environment import own_environment
from decode_ray.config.settings import Settings
from decode_ray.console import say
from decode_ray.distributed.tabulation import solve_missing
from decode_ray.errors import RunError, UserError
from decode_ray.physics.kerr.building.checking import errors_by_region, plunge_time_error
from decode_ray.physics.kerr.building.fitting import fit_tables
from decode_ray.physics.kerr.building.nodes import CORNERS
from decode_ray.physics.kerr.building.solver import pybhpt_fault
from decode_ray.physics.kerr.building.tasks import Task, read_solution, read_time
from decode_ray.physics.kerr.tables import FILE, Tables
from decode_ray.storage.folder import Folder

SECTIONS = ("resources",)
COLUMNS = ("regions", "inspirals")
RESUMES = True

_FEWEST_NODES, _MOST_NODES = 8, 100_000
_NODES_FOR_CORNERS = 300  # a rougher table is not worth their cost


@own_environment()
def tabulate(
    out: str | Path,
    nodes: int = 900,
    tolerance: float = 1.5e-4,
    most_modes: int = 9000,
    checks: int = 200,
    inspirals: int = 8,
    settings: Settings | None = None,
) -> dict[str, Any]:
    """Build the kerr waveform's tables with pybhpt, and check them on other orbits.

    Args:
        out: A folder for `tables.npz`, and for each orbit's solution, so that a later run resumes or adds to them.
        nodes: How many orbits to fit the tables to. The default is that of the tables that ship.
        tolerance: The share of an orbit's fluxes that may be extrapolated from the modes that are solved for.
        most_modes: After this many modes of one orbit, the rest is extrapolated whatever its share.
        checks: How many other orbits to compare the fluxes and the waveform on.
        inspirals: How many inclined orbits to follow to the plunge with pybhpt alone, at three minutes each.
        settings: The resources.

    Returns:
        The `tables`' file, how well the nodes converged, the errors in each of the `regions`, and the `inspirals`.
    """
    if not _FEWEST_NODES <= nodes <= _MOST_NODES or not all(0 <= n <= _MOST_NODES for n in (checks, inspirals)):
        raise UserError(f"--nodes must be {_FEWEST_NODES} to {_MOST_NODES}, and --checks and --inspirals 0 to that")
    if not 1e-8 <= tolerance <= 0.1 or most_modes < 2:
        raise UserError("--tolerance must be 1e-8 to 0.1, and --most-modes at least 2")
    if fault := pybhpt_fault():
        raise UserError(f"tabulate {fault}")
    corners = len(CORNERS) if nodes >= _NODES_FOR_CORNERS else 0
    folder, counts = Folder.for_output(out), {"inspiral": inspirals, "corner": corners, "check": checks, "node": nodes}
    folder.check_replaceable(FILE, "flux_degrees.npy")
    tasks = [Task(kind, number, tolerance, most_modes) for kind, count in counts.items() for number in range(count)]
    solve_missing(tasks, folder, (settings or Settings()).resources)

    results = {task: content for task in tasks if (content := folder.read(task.file))}
    solved, fresh = (
        [read_solution(results[t]) for t in results if t.kind in kinds] for kinds in (("node", "corner"), ("check",))
    )
    if len(solved) < 0.9 * nodes:
        raise RunError(f"pybhpt converged at only {len(solved)} of {nodes} nodes")
    say(f"Fitting the tables to {len(solved)} nodes")
    how = {"pybhpt": metadata.version("pybhpt"), "tolerance": tolerance, "most_modes": most_modes}
    folder.write(FILE, content := fit_tables(solved, how).to_bytes())

    tables, remainders = Tables.from_bytes(content), np.array([solution.remainder for solution in solved])
    result = {"tables": str(folder / FILE), "megabytes": len(content) / 1e6} | tables.notes
    result |= {"failed": [task.file for task in tasks if task not in results]}
    result |= {
        "nodes_above_tolerance": int((remainders > tolerance).sum()),
        "most_extrapolated": float(remainders.max()),
    }
    result["regions"] = errors_by_region(tables, fresh) if fresh else []
    result["inspirals"] = [
        dict(zip(("spin", "p0", "e0", "x0"), task.orbit, strict=True))
        | {"plunge_time_error": plunge_time_error(tables, task.orbit, read_time(results[task]))}
        for task in results
        if task.kind == "inspiral"
    ]
    return result
