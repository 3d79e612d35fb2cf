"""Batches for the rounds of a race, which all run on the engines that the first one compiled."""

import dataclasses

from acap_jax.core.digests import digest
from acap_jax.engines.program import Program
from acap_jax.runner.batches import Batch, Member, batches_of
from acap_jax.runner.execution import Seeds, all_seeds
from acap_jax.runner.resume import Plan, SavedWork
from acap_jax.runner.simulation import Group, Simulation
from acap_jax.runner.tiles import Piece, cut


class Rounds:
    def __init__(self, whole: Simulation) -> None:
        """Engines and the sizes of batches are chosen for `whole`, the race's work at most."""
        self._whole, self._seeds, self._no_work = whole, all_seeds(whole), SavedWork(whole)
        self._groups = {(group.program, group.engine): group for group in whole.groups}
        self._models: dict[Program, dict[int, Batch]] = {}
        """A batch for each horizon."""

    def batches_of(
        self, group: Group, wanted: Seeds, simulation: Simulation, saved: SavedWork
    ) -> list[Batch]:
        if (group.program, group.engine) not in self._groups:  # it failed to launch, or grew
            return batches_of(group, wanted, simulation, saved)
        rows = {task.key: row for row, task in enumerate(group.tasks) if wanted.get(task.key)}
        horizons = {key: group.tasks[row].point.run.horizon for key, row in rows.items()}
        batches = list[Batch]()
        for horizon in sorted(set(horizons.values())):
            keys = [key for key in rows if horizons[key] == horizon]
            left = [Piece(key, part) for key in keys for part in saved.missing(key, wanted[key])]
            if not left:
                continue
            model = self._model(group, horizon)
            capacity = model.engine.capacity()
            # A resumed round is cut as it was, unless other work has covered a part of some piece.
            pieces = [Piece(key, part) for key in keys for part in wanted[key]]
            tiles = list(cut(pieces, capacity, model.size))
            undone = sum(len(piece.seeds) for tile in tiles for piece in tile if saved.needs(piece))
            if undone != sum(len(piece.seeds) for piece in left):
                tiles = list(cut(left, capacity, model.size))
            plan = Plan(digest(tiles), model.engine.name, model.engine.hardware, tiles)
            for tile in tiles:
                needed = [saved.needs(piece, group.program.fingerprint) for piece in tile]
                members = tuple(
                    Member(group.tasks[rows[key]], rows[key], seeds, is_needed)
                    for (key, seeds), is_needed in zip(tile, needed, strict=True)
                )
                if any(needed):
                    batches.append(
                        dataclasses.replace(model, group=group, plan=plan, members=members)
                    )
        return batches

    def _model(self, group: Group, horizon: int) -> Batch:
        if group.program not in self._models:
            whole = self._groups[group.program, group.engine]
            batches = batches_of(whole, self._seeds, self._whole, self._no_work)
            self._models[group.program] = {batch.schedule.horizon: batch for batch in batches}
        return self._models[group.program][horizon]
