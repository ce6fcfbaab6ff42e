import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from spamfilter.stats import BayesianNetwork, Node

STEP = np.array([[0.99, 0.01], [0.02, 0.98]])
COIN = Node("a", "ht", [1, 0])


def random_nodes(rng):
    nodes = []
    for index in range(7):
        parents = [nodes[i] for i in rng.permutation(index)[: rng.integers(4)]]
        states = range(rng.integers(2, 4))
        table = rng.dirichlet(np.ones(len(states)), [len(p.states) for p in parents])
        nodes.append(Node(f"n{index}", states, table, [p.name for p in parents]))
    return [nodes[i] for i in rng.permutation(7)]


@pytest.mark.parametrize("seed", range(25))
def test_equals_enumeration(seed):
    rng = np.random.default_rng(seed)
    nodes = random_nodes(rng)
    names = [node.name for node in nodes]
    asked = names[:2]
    given = {names[i]: int(rng.integers(2)) for i in rng.permutation(7)[: seed % 4]}
    joint = np.zeros([len(node.states) for node in nodes[:2]])
    for states in itertools.product(*(node.states for node in nodes)):
        world = dict(zip(names, states, strict=True))
        if given.items() <= world.items():
            joint[states[:2]] += math.prod(
                node.table[tuple(world[name] for name in [*node.parents, node.name])]
                for node in nodes
            )
    network, expected = BayesianNetwork(nodes), joint / joint.sum()
    assert network.query(*asked, given=given) == pytest.approx(dict(np.ndenumerate(expected)))
    assert network.query(asked[0], given=given) == pytest.approx(dict(enumerate(expected.sum(1))))
    assert network.log_probability(given) == pytest.approx(math.log(joint.sum()))


def test_a_chain_of_200_nodes():
    links = [Node(f"x{i}", (0, 1), STEP, [f"x{i - 1}"]) for i in range(1, 200)]
    network = BayesianNetwork([Node("x0", (0, 1), [0.5, 0.5]), *links])
    likelihood = np.linalg.matrix_power(STEP, 199)[:, 1]
    belief = network.query("x0", given={"x199": 1})
    assert_allclose(list(belief.values()), likelihood / likelihood.sum())


def test_much_evidence_does_not_underflow():
    leaves = [Node(f"x{i}", (0, 1), STEP, ["root"]) for i in range(1001)]
    network = BayesianNetwork([Node("root", (0, 1), [0.5, 0.5]), *leaves])
    belief = network.query("root", given={f"x{i}": int(i < 460) for i in range(1001)})
    log_odds = 460 * math.log(0.98 / 0.01) + 541 * math.log(0.02 / 0.99)
    assert math.log(belief[1] / belief[0]) == pytest.approx(log_odds)


def test_a_network_too_dense_for_exact_inference_is_refused():
    roots = [Node(f"r{i}", range(10), np.full(10, 0.1)) for i in range(10)]
    pairs = [
        Node(a.name + b.name, (0, 1), np.full((10, 10, 2), 0.5), [a.name, b.name])
        for a, b in itertools.combinations(roots, 2)
    ]
    with pytest.raises(ValueError, match="the limit is"):
        BayesianNetwork(roots + pairs).query("r0", given={node.name: 0 for node in pairs})


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ([Node("a", "ht", STEP, ["b"]), Node("b", "ht", STEP, ["a"])], "cycle: a -> b -> a"),
        ([Node("a", "ht", STEP, ["a"])], "cycle"),
        ([Node("a", "ht", STEP, ["z"])], "no node 'z'"),
        ([Node("a", "ht", [0.5, 0.6])], "sum to 1"),
        ([Node("a", "ht", STEP)], "needs shape"),
        ([Node("a", "hh", [0.5, 0.5])], "distinct"),
        ([COIN, Node("b", "ht", STEP, "a")], "list of distinct names"),
        ([COIN, COIN], "two nodes"),
    ],
)
def test_a_bad_network_names_its_cause(nodes, cause):
    with pytest.raises(ValueError, match=cause):
        BayesianNetwork(nodes)


@pytest.mark.parametrize(
    ("given", "cause"),
    [({"a": "t"}, "impossible"), ({"a": "x"}, "no state"), ({"z": 1}, "no node")],
)
def test_bad_evidence_names_its_cause(given, cause):
    with pytest.raises(ValueError, match=cause):
        BayesianNetwork([COIN]).query("a", given=given)
