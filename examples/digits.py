"""Adversarial and counterfactual images of handwritten digits: `python -m examples.digits [PICTURE]`."""

import sys
import warnings

import matplotlib.pyplot as plt
import numpy as np
from skl2onnx import to_onnx
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier

import pyomo_icnn as icnn


def classifier(hidden=(16, 16), penalty=0.1):
    """A network for scikit-learn's 8×8 digits, with pixels from 0 to 1, and the images it did not see."""
    X, y = load_digits(return_X_y=True)
    X = (X / 16).astype(np.float32)
    with warnings.catch_warnings(action="ignore"):
        model = MLPClassifier(hidden, alpha=penalty, learning_rate_init=0.01, max_iter=60, random_state=0)
        model.fit(X[:1500], y[:1500])
    return icnn.load(to_onnx(model, X[:1])), X[1500:], y[1500:]


def main(picture="digits.png", count=4):
    net, X, y = classifier()
    right = X[net(X).argmax(axis=1) == y]
    print(f"{len(right)} of {len(X)} unseen digits are read correctly.")
    figure, axes = plt.subplots(3, count, figsize=(2.1 * count, 6.6), squeeze=False, layout="constrained")
    results = []
    for x, column in zip(right, axes.T, strict=False):
        digit, runner_up = np.argsort(-net(x)[0])[:2]
        attack = icnn.analysis.adversarial_example(net, x, 0, 1, timelimit=30)
        edit = icnn.analysis.counterfactual(net, x, 0, 1, timelimit=30, target=runner_up)
        results.append((attack, edit))
        print(
            f"{digit}: radius {attack.radius:.4f} ({attack.status}), edit {edit.distance:.3f} ({edit.status})"
        )
        panels = [(x, f"read as {digit}")]
        for found, norm in ((attack, "∞"), (edit, "1")):
            label = "none found" if found.point is None else f"read as {found.outputs.argmax()}"
            panels.append(
                (x if found.point is None else found.point, f"{label}\n{norm}-norm radius {found.radius:.3f}")
            )
        for ax, (image, title) in zip(column, panels, strict=True):
            ax.imshow(image.reshape(8, 8), cmap="Greys", vmin=0, vmax=1)
            ax.set(xticks=[], yticks=[])
            ax.set_title(title, fontsize=10)
    for ax, label in zip(axes[:, 0], ("original", "adversarial", "counterfactual"), strict=True):
        ax.set_ylabel(label)
    figure.savefig(picture, dpi=80)
    return results


if __name__ == "__main__":
    main(*sys.argv[1:])
