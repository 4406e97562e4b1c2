"""Small ONNX graphs, and references that share no code with the package."""

from itertools import pairwise, product

import numpy as np
import onnxruntime
import pyomo.environ as pyo
from onnx import helper, numpy_helper
from scipy.optimize import linprog

import pyomo_icnn as icnn


def graph(nodes, inputs, constants=None, outputs=("y",), opset=18, dtype=np.float32):
    """A model from nodes `(operator, inputs, outputs[, attributes])`, with names split at spaces."""
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    made = []
    for operator, sources, targets, *attributes in nodes:
        domain, _, operator = operator.rpartition(".")
        sources = ["" if name == "_" else name for name in sources.split()]
        made.append(helper.make_node(operator, sources, targets.split(), domain=domain, **dict(*attributes)))
    arrays = {name: np.asarray(array) for name, array in (constants or {}).items()}
    weights = [
        numpy_helper.from_array(a.astype(dtype) if a.dtype.kind == "f" else a, n) for n, a in arrays.items()
    ]
    declared = [helper.make_tensor_value_info(name, kind, shape) for name, shape in inputs.items()]
    results = [helper.make_tensor_value_info(name, kind, None) for name in outputs]
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("ai.onnx.ml", 1)]
    return helper.make_model(helper.make_graph(made, "g", declared, results, weights), opset_imports=opsets)


def chain(*layers, head=None, dtype=np.float64):
    """A plain ReLU network from `(weight, bias)` pairs."""
    nodes, constants, last = [], {}, "x"
    for i, (weight, bias) in enumerate(layers):
        constants |= {f"w{i}": np.array(weight, float), f"b{i}": np.array(bias, float)}
        nodes.append(("Gemm", f"{last} w{i} b{i}", f"fc{i}", {"transB": 1}))
        last = f"relu{i}"
        nodes.append(("Relu", f"fc{i}", last) if i < len(layers) - 1 else (head or "Identity", f"fc{i}", "y"))
    return graph(nodes, {"x": ["batch", np.shape(layers[0][0])[1]]}, constants, dtype=dtype)


def random_layers(rng, sizes, convex=False):
    layers = []
    for i, (before, after) in enumerate(pairwise(sizes)):
        weight = rng.normal(size=(after, before)) / np.sqrt(before)
        layers.append((abs(weight) if convex and i else weight, 0.3 * rng.normal(size=after)))
    return layers


def mlp(seed, *sizes, convex=False, **options):
    return chain(*random_layers(np.random.default_rng(seed), sizes, convex), **options)


ABS = chain(([[1], [-1]], [0, 0]), ([[1, 1]], [0]))
PHI = chain(([[3, 1], [2, 2]], [0, 0]), ([[0.5, 4.2]], [0]))


def runtime(model, X, **context):
    """onnxruntime's float outputs for flat inputs."""
    source = model.SerializeToString() if hasattr(model, "graph") else str(model)
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    session = onnxruntime.InferenceSession(source, options)
    rows = []
    for x in np.atleast_2d(X):
        feeds = {}
        for item in session.get_inputs():
            shape = [d if isinstance(d, int) else 1 for d in item.shape]
            values, x = (
                (context[item.name], x) if item.name in context else np.split(x, [np.prod(shape, dtype=int)])
            )
            feeds[item.name] = np.reshape(values, shape).astype("f8" if "double" in item.type else "f4")
        results = [
            np.array(list(r[0].values())) if isinstance(r, list) else r for r in session.run(None, feeds)
        ]
        rows.append(np.concatenate([r.ravel() for r in results if r.dtype.kind == "f"]))
    return np.array(rows, float)


def regions(layers, lower, upper):
    """For each activation pattern of a chain: its polyhedron `A x <= b` and its map `(W, c)`."""
    hidden = [len(bias) for _, bias in layers[:-1]]
    for pattern in product([0, 1], repeat=sum(hidden)):
        W, c, A, b = np.eye(len(lower)), np.zeros(len(lower)), [], []
        for (weight, bias), on in zip(layers, np.split(np.array(pattern), np.cumsum(hidden)), strict=True):
            W, c = weight @ W, weight @ c + bias
            if len(on):
                A.append((1 - 2 * on)[:, None] * W)
                b.append((2 * on - 1) * c)
                W, c = on[:, None] * W, on * c
        yield np.vstack(A), np.concatenate(b), W, c


def lp(cost, A, b, lower, upper):
    """The minimum of a small LP, or infinity."""
    result = linprog(cost, A, b, bounds=list(zip(lower, upper, strict=True)))
    return result.fun if result.status == 0 else np.inf


def model_on(lower, upper):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(len(lower)), bounds=dict(enumerate(zip(lower, upper, strict=True))))
    return m


def optimum(m, solver="highs", **options):
    pyo.assert_optimal_termination(pyo.SolverFactory(solver).solve(m, **options))
    return pyo.value(m.cost)


def block_model(network, lower, upper, sense=pyo.minimize, **options):
    """Optimise a network's first output or logit over a box."""
    m = model_on(lower, upper)
    m.net = icnn.NetworkBlock(network=network, inputs=m.x, **options)
    m.cost = pyo.Objective(expr=m.net.results[0], sense=sense)
    return m


# (1 + u²) · (|x0 - u| + |x1|), which is convex in x for each u.
PICNN = graph(
    [
        ("Mul", "u first", "centre"),
        ("Sub", "x centre", "offset"),
        ("Abs", "offset", "distance"),
        ("Mul", "u u", "square"),
        ("Add", "square one", "gain"),
        ("Mul", "distance gain", "scaled"),
        ("ReduceSum", "scaled", "y"),
    ],
    {"x": [1, 2], "u": [1, 1]},
    {"first": [1.0, 0.0], "one": 1.0},
)


def random_graph(seed, positive=False, width=2, depth=3):
    """Two inputs and one output, with skips from every earlier layer and a random activation per layer."""
    rng = np.random.default_rng(seed)
    nodes, constants, values = [], {"low": -0.4, "high": 0.6}, ["x"]

    def dense(name, size):
        weight = rng.normal(size=(2 + width * (len(values) - 1), size))
        weight[2:] = abs(weight[2:]) if positive else weight[2:]
        constants.update({f"w_{name}": weight, f"b_{name}": 0.5 * rng.normal(size=size)})
        nodes.append(("Concat", " ".join(values), f"all_{name}", {"axis": 1}))
        nodes.append(("Gemm", f"all_{name} w_{name} b_{name}", name))
        return name

    for i in range(depth):
        a, kind = dense(f"a{i}", width), rng.choice(["Relu", "Relu", "Abs", "Max", "Min", "Clip", "slope"])
        if kind == "slope":
            constants[f"s{i}"] = rng.uniform(-0.5, 1.5, width)
            nodes += [("Mul", f"{a} s{i}", f"b{i}"), ("Max", f"{a} b{i}", f"z{i}")]
        else:
            others = dense(f"b{i}", width) if kind in ("Max", "Min") else "low high" if kind == "Clip" else ""
            nodes.append((str(kind), f"{a} {others}", f"z{i}"))
        values.append(f"z{i}")
    dense("y", 1)
    return graph(nodes, {"x": [1, 2]}, constants, dtype=np.float64)
