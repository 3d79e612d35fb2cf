"""ACAP and ACAP-W in plain Python, with an unbounded tree. It shares no code with the package."""

import itertools
import math
import statistics
from collections import defaultdict

EXPLORE_OWN, TRAIN, EXPLORE_PEER, EXPLOIT = range(4)


def holds(cube, context):
    kinds, slices, corner = cube
    # These products are exact: contexts have 24 bits.
    scaled = (float(context[kind]) * slices for kind in kinds)
    return all(a < x <= a + 1 or a == x == 0 for a, x in zip(corner, scaled, strict=True))


def draw(options, uniform):
    return options[int(float(uniform) * len(options))]


def best(values):
    return [key for key, value in values.items() if value >= max(values.values()) - 1e-6]


class Tally:
    count = right = 0

    def add(self, correct):
        self.count += 1
        self.right += bool(correct)

    @property
    def mean(self):
        return self.right / self.count if self.count else 0.0


def papers_control(settings, most_owned, t, level):
    d1 = settings.scale * t**settings.z * math.log(t)
    return d1, most_owned * d1, d1


def papers_split(settings, level):
    return settings.A * 2 ** (settings.p * level)


def level_of(cube):
    return round(math.log2(cube[1]))


class Acap:
    """A variant's rules, in plain Python too, are its `plain_control` and `plain_split`."""

    def __init__(self, settings, owned, types, horizon, classifier_cost, peer_cost):
        self.settings, self.owned, self.horizon = settings, owned, horizon
        self.classifier_cost, self.peer_cost = classifier_cost, peer_cost
        if hasattr(settings, "tuple_size"):
            groups = itertools.combinations(range(types), settings.tuple_size)
        else:
            groups = [tuple(kind - 1 for kind in settings.types or range(1, types + 1))]
        self.roots = [(kinds, 1, (0,) * len(kinds)) for kinds in groups]
        self.has_split = [set() for _ in owned]
        self.kept = set(self.roots)
        self.arrivals, self.seen = defaultdict(int), defaultdict(int)
        self.own, self.peer = defaultdict(Tally), defaultdict(Tally)
        self.is_fixed = settings.name == "clup"
        if self.is_fixed:
            self.has_split = [set(self.roots) for _ in owned]
            self.kept.update(self.children(self.roots[0]))

    def children(self, cube):
        kinds, slices, corner = cube
        parts = math.ceil(self.horizon ** (1 / (3 + len(kinds)))) if self.is_fixed else 2
        corners = itertools.product(*(range(parts * a, parts * (a + 1)) for a in corner))
        return [(kinds, parts * slices, corner) for corner in corners]

    def path(self, cube, context):
        while True:
            yield cube
            (cube,) = [child for child in self.children(cube) if holds(child, context)]

    def active(self, i, context):
        return [
            next(cube for cube in self.path(root, context) if cube not in self.has_split[i])
            for root in self.roots
        ]

    def kept_cubes(self, context):
        for root in self.roots:
            for cube in self.path(root, context):
                if cube not in self.kept:
                    break
                yield cube

    def choose(self, i, context, t, uniforms):
        """The classifier, its owner, the phase, the main context, and if the owner explores."""
        cubes = self.active(i, context)
        control = getattr(type(self.settings), "plain_control", papers_control)
        limits = [control(self.settings, max(map(len, self.owned)), t, level_of(c)) for c in cubes]
        d1, d2, d3 = (dict(zip(cubes, own, strict=True)) for own in zip(*limits, strict=True))
        others = [j for j in range(len(self.owned)) if j != i]

        def unexplored(j):
            return [f for f in self.owned[j] if any(self.own[c, f].count <= d1[c] for c in cubes)]

        untrained = [
            j
            for j in others
            if any(self.seen[c, j] - self.peer[c, i, j].count <= d2[c] for c in cubes)
        ]
        unexplored_peers = [
            j for j in others if any(self.peer[c, i, j].count <= d3[c] for c in cubes)
        ]
        main = None
        combined = max if self.settings.combine == "max" else statistics.mean
        if unexplored(i):
            return draw(unexplored(i), uniforms[0]), i, EXPLORE_OWN, main, True
        if untrained:
            j, phase = draw(untrained, uniforms[0]), TRAIN
        elif unexplored_peers:
            j, phase = draw(unexplored_peers, uniforms[0]), EXPLORE_PEER
        else:
            rewards = {
                (i, f): [self.own[c, f].mean - self.classifier_cost[f] for c in cubes]
                for f in self.owned[i]
            }
            rewards |= {
                (j, None): [self.peer[c, i, j].mean - self.peer_cost[i][j] for c in cubes]
                for j in others
            }
            j, f = draw(
                best({arm: combined(by_type) for arm, by_type in rewards.items()}), uniforms[0]
            )
            phase, main = EXPLOIT, draw(best(dict(enumerate(rewards[j, f]))), uniforms[1])
            if j == i:
                return f, i, phase, main, False
        accuracies = {f: combined(self.own[c, f].mean for c in cubes) for f in self.owned[j]}
        return (
            draw(unexplored(j) or best(accuracies), uniforms[2]),
            j,
            phase,
            main,
            bool(unexplored(j)),
        )

    def cubes_of(self, i, context):
        """Where an item's label will count: the cubes that are kept, and those active for i."""
        return list(self.kept_cubes(context)), self.active(i, context)

    def learn(self, kept, active, i, f, j, phase, explores, correct):
        always = self.settings.learn_from == "all"
        for cube in kept:
            if always or explores:
                self.own[cube, f].add(correct)
            for learner in {i, j}:
                self.seen[cube, learner] += 1
        for cube in active:
            if phase == EXPLORE_PEER or (always and i != j and phase == EXPLOIT):
                self.peer[cube, i, j].add(correct)

    def arrive(self, items):
        """All of one slot's items at once."""
        full, split = [], getattr(type(self.settings), "plain_split", papers_split)
        for i, context in items:
            for cube in self.active(i, context):
                self.arrivals[cube, i] += 1
                if not self.is_fixed and level_of(cube) != self.settings.max_depth:
                    lifetime = split(self.settings, level_of(cube))
                    full += [(i, cube)] * (self.arrivals[cube, i] >= lifetime)
        for i, cube in full:
            self.has_split[i].add(cube)
            for child in self.children(cube):
                if self.settings.inherit:
                    self.inherit(i, cube, child)
                self.kept.add(child)

    def inherit(self, i, parent, child):
        share, learners = 1 / len(self.children(parent)), range(len(self.owned))
        heirs = [(self.peer[parent, i, j], self.peer[child, i, j]) for j in learners]
        if child not in self.kept:
            heirs += [(self.own[parent, f], self.own[child, f]) for own in self.owned for f in own]
            for j in learners:
                self.seen[child, j] = share * self.seen[parent, j]
        for old, new in heirs:
            new.count = min(share * old.count, self.settings.inherit)
            new.right = new.count * old.mean


def play(settings, owned, costs, contexts, correct, present, uniforms, delay=0):
    """Yield (slot, learner, classifier, phase, main context) for every item."""
    h = getattr(settings, "half_window", len(contexts))
    instances = defaultdict(
        lambda: Acap(settings, owned, contexts.shape[-1], len(contexts), *costs)
    )
    labels = defaultdict(list)
    for t in range(1, len(contexts) + 1):
        acting = max(1, (t - 1) // h)
        clock = t if t <= 2 * h else (t - 1) % h + 1
        alive, items = [instances[acting + n] for n in range(1 + (t > h))], []
        for i in range(len(owned)):
            if present[t - 1, i]:
                context = contexts[t - 1, i]
                f, j, phase, main, explores = alive[0].choose(
                    i, context, clock, uniforms[t - 1, :, i]
                )
                items.append((i, context))
                outcome = i, f, j, phase, explores, correct[t - 1, i, f]
                labels[t + delay] += [(one, *one.cubes_of(i, context), *outcome) for one in alive]
                yield t, i, f, phase, main
        # A slot's own labels come before its splits, and late ones after them.
        for instance in alive if delay else ():
            instance.arrive(items)
        for instance, *label in labels.pop(t, ()):
            instance.learn(*label)
        for instance in () if delay else alive:
            instance.arrive(items)
