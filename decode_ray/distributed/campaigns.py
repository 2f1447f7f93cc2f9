"""Runs studies on the pool of actors, and keeps each record's outcome, so that a killed run resumes."""

import contextlib
import functools
import hashlib
import itertools
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from decode_ray.config.settings import Recipe, Resources
from decode_ray.console import progress
from decode_ray.detection.detector import Detector
from decode_ray.distributed.capacity import check_inputs_visible
from decode_ray.distributed.connection import connected
from decode_ray.distributed.pool import persist
from decode_ray.distributed.trials import Row, Study, Trials
from decode_ray.features.sets import SEARCHES
from decode_ray.storage.dataset import digest
from decode_ray.storage.dataset_writer import input_digests
from decode_ray.storage.detectors import pack
from decode_ray.storage.folder import Folder
from decode_ray.storage.journal import Journal
from decode_ray.storage.provenance import PHYSICS_VERSION, library_versions

_ROWS_PER_TASK, _RECORDS_PER_TASK = 50, 4


class Scorer(NamedTuple):
    column: str
    score: Callable[[np.ndarray], np.ndarray]
    identity: str  # changes whenever the scores would


class Outcomes(NamedTuple):
    sources: list[Row]
    noise: list[Row]


def identity_of(detector: Detector) -> str:
    depth = detector.card.recipe.features.depth
    return hashlib.sha256(safetensors.numpy.save(pack(detector)[1]) + (b"%g" % depth) * (depth != 1)).hexdigest()


def key_of(recipe: Recipe, *others: object) -> str:
    """A name for results, which changes with anything that they depend on."""
    return digest(
        [recipe.flat(), input_digests(recipe), PHYSICS_VERSION, library_versions().get("decode-ray"), *others]
    )


def run_studies(
    studies: Mapping[str, Study], judges: Detector | Mapping[str, Scorer], out: Folder | None, resources: Resources
) -> dict[str, Outcomes]:
    """Each study's rows, in order.

    One detector judges whole records as `detect` does, and each row has its `score`. Scorers read the features of
    studies that have no scenario, and each row has a score under each one's name.
    """
    scorers = {} if isinstance(judges, Detector) else judges
    identity = identity_of(judges) if isinstance(judges, Detector) else {n: one.identity for n, one in judges.items()}
    with contextlib.ExitStack() as stack:
        journals, counts = {}, {}
        for (name, study), with_signal in itertools.product(studies.items(), (True, False)):
            fitted = [study.estimate_fpr] * bool(with_signal and study.estimate_fpr)
            key = key_of(study.recipe, identity, study.scenario, study.redraws, with_signal, *fitted)
            journals[name, with_signal] = stack.enter_context(Journal(out and out / "outcomes" / key))
            counts[name, with_signal] = study.signals if with_signal else study.records
        size = _ROWS_PER_TASK if scorers else _RECORDS_PER_TASK
        size = 1 if (estimates := any(study.estimate_fpr for study in studies.values())) else size
        tasks = [
            (*kind, indices)
            for kind, count in counts.items()
            for indices in itertools.batched(
                (index for index in range(count) if index not in journals[kind].rows), size
            )
        ]
        if tasks:
            columns = {scorer.column for scorer in scorers.values()}
            factory = functools.partial(Trials, studies, pack(judges) if isinstance(judges, Detector) else columns)
            wants_gpus = not isinstance(judges, Detector) or judges.card.network.input in SEARCHES
            wants_gpus &= not estimates  # a fit runs on the CPU, and takes most of the time
            total = sum(counts.values())
            done = total - sum(len(task[2]) for task in tasks)
            with connected(resources), progress("Scoring", total) as show:
                for study in studies.values():
                    check_inputs_visible(study.recipe)
                samples = max(study.recipe.sampling.samples for study in studies.values())
                for (name, with_signal, indices), rows in persist(factory, tasks, resources, wants_gpus, samples):
                    features = {column: np.array([row.pop(column) for row in rows]) for column in columns}
                    for label, scorer in scorers.items():
                        for row, score in zip(rows, scorer.score(features[scorer.column]).tolist(), strict=True):
                            row[label] = score
                    journals[name, with_signal].add(dict(zip(indices, rows, strict=True)))
                    show(done := done + len(indices))
    kept = {kind: [journals[kind].rows[index] for index in range(count)] for kind, count in counts.items()}
    return {name: Outcomes(kept[name, True], kept[name, False]) for name in studies}
