import numpy as np
import pytest
from click.testing import CliRunner

import pyomo_icnn as icnn
from pyomo_icnn.cli.fit import fit
from pyomo_icnn.cli.table import Table

PLAIN = "flow,head,ok\n1.5,20,1\n-2.25,3e2,0\n"


def read(tmp_path, text, decimal=".", feasible=None):
    (path := tmp_path / "samples.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    table = Table.read(path, "ok", "utf-8-sig", decimal)
    names = [name for name in table.columns if name != table.name("ok")]
    return table.numbers(names).tolist(), table.flags(table.name("ok"), feasible).tolist()


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (PLAIN, {}),
        ("\ufeff" + PLAIN.replace("\n", "\r\n"), {}),
        (PLAIN.replace(",", "\t").upper(), {}),
        ("Pump test, May\n\n" + PLAIN.replace("\n", "\n,,\n\n"), {}),
        ('"flow"; "head"; "OK ";\n1.5; 20; Yes;\n−2.25; 300; FALSE;', {}),
        (",flow,head,ok\n0,1.5,20,1.0\n1,-2.25,300,0.0\n", {}),
        ("flow;head;ok\n1,5;20;1\n-2,25;300;0\n", {"decimal": ","}),
        ("flow,head,ok\n1.5,20,0\n-2.25,300,1\n", {"feasible": "0"}),
        ("flow,head,ok\n1.5,20,Pass\n-2.25,300,fail\n", {"feasible": "pass"}),
    ],
)
def test_ways_of_saving_a_table_read_the_same(tmp_path, text, options):
    assert read(tmp_path, text, **options) == ([[1.5, 20], [-2.25, 300]], [True, False])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "names a column 'ok'"),
        (PLAIN.encode("utf-16"), "--encoding"),
        (PLAIN + "1,,0\n", "Line 4: column 'head' is empty"),
        (PLAIN + "1,NaN,0\n", "Line 4: column 'head' holds 'NaN'"),
        (PLAIN + "north,1,0\n", "--ignore 'flow'"),
        (PLAIN + "1,2\n", "Line 4: the label ''"),
        (PLAIN + "1,2,maybe\n", "Line 4: the label 'maybe'"),
        (PLAIN + "1,5,2,0\n", "Line 4 has 4 fields"),
        ("flow;ok\n1,234;1\n", "--decimal ','"),
        ("flow,Flow,ok\n1,2,1\n", "Two columns"),
        ("flow,,ok\n1,2,1\n", "Column 2 has values but no name"),
    ],
)
def test_bad_tables_name_the_cause(tmp_path, text, message):
    with pytest.raises(icnn.Error, match=message):
        read(tmp_path, text)


@pytest.fixture
def samples(tmp_path):
    points = np.random.default_rng(0).uniform(0, 1, (400, 3))
    rows = [f"run {n},{a},{b},{c},{a + b < 0.5 + c}" for n, (a, b, c) in enumerate(points)]
    (path := tmp_path / "samples.csv").write_text("\n".join(["id,a,b,season,ok", *rows]))
    return path


def invoke(samples, out, *options):
    arguments = [str(samples), "--label", "ok", "--out", str(out), *options]
    return CliRunner().invoke(fit, arguments, catch_exceptions=False)


def test_the_command_learns_the_set(samples, tmp_path):
    result = invoke(samples, tmp_path / "set.onnx", "--ignore", "ID", "--context", "season", "--steps", "200")
    assert "Inner level" in result.output
    network = icnn.load(tmp_path / "set.onnx", context=[0.5])
    assert network.metadata.input_names == ("a", "b") and network.metadata.context_names == ("season",)
    assert (network([[0.4, 0.4], [0.6, 0.6]])[:, 0] <= 0).tolist() == [True, False]


def test_a_failure_leaves_files_as_they_were(samples, tmp_path):
    (out := tmp_path / "set.onnx").write_text("old")
    text = samples.read_text()
    for target, options, message in [
        (out, [], "column 'id' holds 'run 0'"),
        (out, ["--ignore", "serial"], "no column 'serial'"),
        (out, ["--ignore", "id", "--feasible", "good"], "No row has the label 'good'"),
        (samples, ["--ignore", "id"], "overwrite"),
        (tmp_path / "missing" / "set.onnx", ["--ignore", "id"], "does not exist"),
    ]:
        with pytest.raises(icnn.Error, match=message):
            invoke(samples, target, *options)
    assert (out.read_text(), samples.read_text()) == ("old", text)
