"""Fitted models of scikit-learn, XGBoost and LightGBM: converted to ONNX, and checked against `predict`."""

import math
import warnings
from typing import Any

import numpy as np
import onnx

from ..errors import Error
from ..network import Array, Network
from .check import difference, trial_points
from .floats import ROUNDOFF
from .reader import Reader

LIBRARIES = ("sklearn", "xgboost", "lightgbm")


def is_estimator(source: Any) -> bool:
    """Whether it is a model of one of the three libraries."""
    return any(kind.__module__.partition(".")[0] in LIBRARIES for kind in type(source).__mro__)


def estimator_reader(estimator: Any) -> Reader:
    """A reader of the converted model, once it is seen to predict what the estimator does."""
    name = f"the {type(estimator).__name__}"
    try:
        # The libraries warn of one another's versions and of feature names.
        with warnings.catch_warnings(action="ignore"):
            from .converters import Converted

            converted = Converted(estimator)
            reader = _Checked(converted.model.SerializeToString(), name)
            reader.network = network = reader()
            graph = reader.input_types
            types = [graph[key] for key, shape in reader.shapes.items() for _ in range(math.prod(shape))]
            points, columns = trial_points(network, types)
            expected: Array = np.reshape(converted.predict(columns), (len(points), -1)).astype(float)
            if (expected.shape[1], network.n_outputs) == (1, 2):  # a booster gives one class's probability
                expected = np.hstack([1 - expected, expected])
            mismatch = difference(
                network, points, expected, ROUNDOFF[onnx.TensorProto.FLOAT], "its own predict"
            )
    except ImportError as error:
        raise Error(f'Reading {name} needs {error.name}. Run: pip install "pyomo_icnn[trees]"') from None
    except Error as error:
        raise Error(f"Cannot read {name}: {str(error).removeprefix(f'Cannot read {name}: ')}") from None
    except Exception as error:  # the converters' errors have no common base
        cause = str(error).strip().partition("\n")[0][:300]
        raise Error(
            f"Cannot read {name}: its conversion to ONNX failed ({type(error).__name__}: {cause}). "
            "Fit it without the step or option at fault."
        ) from error
    if mismatch:
        raise Error(
            f"Cannot read {name}: {mismatch} Its ONNX converter does not follow one of its options. "
            "Fit it with a usual objective, and without custom steps."
        )
    return reader


class _Checked(Reader):
    network: Network  # held, so that it is not read a second time
