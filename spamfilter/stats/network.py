"""Discrete Bayesian networks, with exact inference by variable elimination in log space."""

import graphlib
import itertools
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from . import checks
from .bayes import log, log_sum_exp, normalise
from .checks import Floats

_LARGEST_TABLE = 2**25


@dataclass(frozen=True, eq=False)
class Node:
    """A variable. Its table has an axis for each parent, in order, then one for its own states."""

    name: str
    states: Sequence[Hashable]
    table: ArrayLike
    parents: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class _Factor:
    names: tuple[str, ...]
    log_values: Floats

    def observe(self, observed: Mapping[str, int]) -> "_Factor":
        index = tuple(observed.get(name, slice(None)) for name in self.names)
        names = tuple(name for name in self.names if name not in observed)
        return _Factor(names, self.log_values[index])

    def aligned(self, names: Sequence[str]) -> Floats:
        """The values with an axis for each of `names`, of length 1 where this factor lacks it."""
        order = [self.names.index(name) for name in names if name in self.names]
        lacking = tuple(axis for axis, name in enumerate(names) if name not in self.names)
        return np.expand_dims(self.log_values.transpose(order), lacking)


class BayesianNetwork:
    """A joint distribution over nodes, given in any order."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        nodes = list(nodes)
        self._states: dict[str, tuple[Hashable, ...]] = {}
        for node in nodes:
            if node.name in self._states:
                raise ValueError(f"two nodes are named {node.name!r}")
            if len(set(node.states)) != len(node.states):
                raise ValueError(f"the states of {node.name!r} must be distinct")
            self._states[node.name] = tuple(node.states)
        try:
            graphlib.TopologicalSorter({node.name: node.parents for node in nodes}).prepare()
        except graphlib.CycleError as error:
            raise ValueError(f"the network has a cycle: {' -> '.join(error.args[1])}") from None
        self._factors = {node.name: self._factor(node) for node in nodes}

    def query(
        self, *names: str, given: Mapping[str, Hashable] | None = None
    ) -> dict[Hashable, float]:
        """P(state | given) for each state of one node, or each tuple of states of several."""
        if not names or len(set(names)) != len(names):
            raise ValueError("a query must name one or more nodes, each once")
        states = [self._states_of(name) for name in names]
        log_joint = self._log_joint(names, given or {}).ravel()
        if log_joint.max() == -np.inf:
            raise ValueError(f"the evidence is impossible in this network: {given}")
        outcomes = states[0] if len(names) == 1 else itertools.product(*states)
        return dict(zip(outcomes, normalise(log_joint).tolist(), strict=True))

    def log_probability(self, evidence: Mapping[str, Hashable]) -> float:
        """ln P(evidence), summed over the nodes that it leaves out."""
        return float(self._log_joint((), evidence))

    def _states_of(self, name: str) -> tuple[Hashable, ...]:
        if name not in self._states:
            raise ValueError(f"the network has no node {name!r}")
        return self._states[name]

    def _index(self, name: str, state: Hashable) -> int:
        states = self._states_of(name)
        if state not in states:
            raise ValueError(f"{name!r} has no state {state!r}, only {states}")
        return states.index(state)

    def _factor(self, node: Node) -> _Factor:
        if isinstance(node.parents, str) or len(set(node.parents)) != len(node.parents):
            raise ValueError(f"the parents of {node.name!r} must be a list of distinct names")
        names = (*node.parents, node.name)
        shape = tuple(len(self._states_of(name)) for name in names)
        table = checks.distribution(node.table, f"the table of {node.name!r}")
        if table.shape != shape:
            raise ValueError(f"the table of {node.name!r} needs shape {shape}, not {table.shape}")
        return _Factor(names, log(table))

    def _log_joint(self, kept: Sequence[str], evidence: Mapping[str, Hashable]) -> Floats:
        """ln P(kept, evidence), with an axis for each kept node."""
        observed = {name: self._index(name, state) for name, state in evidence.items()}
        # Any node that is no ancestor of these sums to 1, and can be left out.
        relevant = self._with_ancestors([*kept, *observed])
        factors = [self._factors[name].observe(observed) for name in relevant]
        for name in kept:
            if name in observed:
                certain = np.arange(len(self._states[name])) == observed[name]
                factors.append(_Factor((name,), np.where(certain, 0.0, -np.inf)))
        hidden = [name for name in relevant if name not in kept and name not in observed]
        for name, others in self._elimination_order(factors, hidden):
            product = _product([f for f in factors if name in f.names], [name, *others])
            factors = [f for f in factors if name not in f.names]
            factors.append(_Factor(others, log_sum_exp(product, axis=0)))
        self._check_size(kept)
        return _product(factors, kept)

    def _with_ancestors(self, names: list[str]) -> list[str]:
        found: dict[str, None] = {}
        while names:
            name = names.pop()
            if name not in found:
                found[name] = None
                names.extend(self._factors[name].names[:-1])
        return list(found)

    def _elimination_order(
        self, factors: list[_Factor], hidden: list[str]
    ) -> list[tuple[str, tuple[str, ...]]]:
        """Each hidden node with its neighbours at its turn, always the smallest table first."""
        scopes: dict[str, set[str]] = {}
        for factor in factors:
            for name in factor.names:
                scopes.setdefault(name, set()).update(factor.names)
        sizes = {name: self._size(scopes[name]) for name in hidden}
        order = []
        while sizes:
            name = min(sizes, key=sizes.__getitem__)
            del sizes[name]
            self._check_size(scopes[name])
            others = scopes.pop(name) - {name}
            order.append((name, tuple(sorted(others))))
            for other in others:
                scopes[other] = (scopes[other] | others) - {name}
                if other in sizes:
                    sizes[other] = self._size(scopes[other])
        return order

    def _size(self, names: Iterable[str]) -> int:
        return math.prod(len(self._states[name]) for name in names)

    def _check_size(self, names: Iterable[str]) -> None:
        if (size := self._size(names)) > _LARGEST_TABLE:
            raise ValueError(
                f"exact inference here needs a table of {size:,} entries, "
                f"and the limit is {_LARGEST_TABLE:,}"
            )


def _product(factors: Iterable[_Factor], names: Sequence[str]) -> Floats:
    return sum((factor.aligned(names) for factor in factors), start=np.zeros(()))
