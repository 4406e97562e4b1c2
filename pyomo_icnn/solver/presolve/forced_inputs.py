"""Inputs of trees that equations hold beside a threshold, in the sliver that the searches leave out."""

from dataclasses import replace

import numpy as np

from ...backends import forced_values
from ...deadline import Deadline
from ...network import Affine, Array
from ...network.jumps import sliver_widths
from ..problem import HostProblem


def with_forced_inputs(problem: HostProblem, deadline: Deadline) -> HostProblem:
    """The same problem, with a constant in place of each such input."""
    host, groups = problem.host, [group for group in problem.groups if group.network.has_jumps]
    if not groups or not (host.rows.lower == host.rows.upper).any():
        return problem
    ends = np.cumsum([len(group.inputs) for group in groups])[:-1]

    def play(values: Array) -> Array:
        widths = []
        for group, own in zip(groups, np.split(values, ends), strict=True):
            low, high = group.input_box(host.lower, host.upper)
            widths.append(sliver_widths(group.network, own.reshape(low.shape), high - low).ravel())
        return np.concatenate(widths)

    values = forced_values(host, Affine.stack([group.inputs for group in groups]), play, deadline)
    changed = {
        group: replace(group, inputs=group.inputs.scaled(np.isnan(own)).shifted(np.nan_to_num(own)))
        for group, own in zip(groups, np.split(values, ends), strict=True)
        if not np.isnan(own).all()
    }
    return replace(problem, groups=tuple(changed.get(group, group) for group in problem.groups))
