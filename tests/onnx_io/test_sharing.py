"""The same content gives the same `Network` while it is alive, and other content never does."""

import copy
import gc
import os
import pickle
import weakref

import onnx
import pyomo.environ as pyo
import pytest

import pyomo_icnn as icnn
from pyomo_icnn.onnx_io import reader
from tests.networks import PICNN, chain, mlp


def line(slope):
    return chain(([[1.0]], [0]), ([[slope]], [0]))


def test_every_spelling_of_a_source_is_parsed_once(tmp_path, monkeypatch):
    model = mlp(51, 2, 3, 1)
    onnx.save(model, tmp_path / "net.onnx")
    net = icnn.load(model)
    monkeypatch.delattr(reader, "ParsedModel")
    monkeypatch.chdir(tmp_path)
    assert all(icnn.load(again) is net for again in (copy.deepcopy(model), "net.onnx", tmp_path / "net.onnx"))


@pytest.mark.parametrize("external", [False, True])
def test_an_edit_is_seen_whatever_the_size_and_time_of_the_file(tmp_path, external):
    def saved(slope):
        (tmp_path / "net.data").unlink(missing_ok=True)
        options = {"save_as_external_data": external, "location": "net.data", "size_threshold": 0}
        onnx.save(line(slope), tmp_path / "net.onnx", **options)
        for file in tmp_path.iterdir():
            os.utime(file, (0, 0))
        return icnn.load(tmp_path / "net.onnx")

    first, second = saved(2.0), saved(3.0)
    assert (first([1]).item(), second([1]).item()) == (2, 3) and saved(2.0) is first


def test_an_edit_of_a_model_is_seen_and_spares_what_was_read():
    model = copy.deepcopy(PICNN)
    net = icnn.load(model, context={"u": 0.0})
    model.graph.node[2].op_type = "Relu"
    assert icnn.load(model, context={"u": 0.0})([-1, -1]).item() == 0
    assert net([-1, -1]).item() == 2 and net.with_context(1.0)([-1, -1]).item() == 6


def test_equal_contexts_share_a_network():
    net = icnn.load(PICNN, context={"u": [0.25]})
    assert net.with_context(0.5).with_context([[0.25]]) is net is not icnn.load(PICNN, context={"u": 0.75})
    assert pickle.loads(pickle.dumps(net)).with_context(0.25) is net


def test_nothing_is_kept_alive():
    networks = [weakref.ref(icnn.load(line(7.0))), weakref.ref(icnn.load(PICNN, context={"u": 77}))]
    gc.collect()
    assert [network() for network in networks] == [None, None]


@pytest.mark.parametrize("block", [icnn.NetworkBlock, icnn.FeasibleSetBlock])
def test_blocks_made_in_a_loop_share_the_network(block, tmp_path):
    onnx.save(mlp(52, 1, 3, 1), tmp_path / "net.onnx")
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(3), bounds=(0, 1))
    for period in range(3):
        m.add_component(f"net{period}", block(network=tmp_path / "net.onnx", inputs=[m.x[period]]))
    assert m.net0.network is m.net1.network is m.net2.network
