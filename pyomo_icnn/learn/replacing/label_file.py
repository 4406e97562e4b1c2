"""Labels in a text file, a line of JSON each, written as they arrive."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ...errors import Error
from ...files import write_file

Label = tuple[np.ndarray, np.ndarray | None]  # a point, and its answer or None
OPENING = b'{"x": ['


class LabelFile:
    """A file that is only ever appended to, so that a run that is killed loses at most half a line."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        if not isinstance(path, str | os.PathLike):
            raise Error(f"label_file must be a path, not {path!r}.")
        self.path = Path(path).expanduser().absolute()

    def read(self) -> list[Label]:
        """The labels so far. It creates the file, and cuts off a last line that was left unfinished."""
        try:
            with self.path.open("a+b") as file:
                file.seek(0)
                *lines, unfinished = file.read().split(b"\n")
                labels = [self._parse(line, number) for number, line in enumerate(lines, 1) if line.strip()]
                if unfinished[: len(OPENING)] != OPENING[: len(unfinished)]:
                    raise self._no_label(len(lines) + 1)
                file.truncate(file.tell() - len(unfinished))
        except OSError as error:
            raise self._unusable(error) from error
        return labels

    def append(self, labels: Iterable[Label]) -> None:
        try:
            with self.path.open("ab") as file:
                file.write(_lines(labels))
        except OSError as error:
            raise self._unusable(error) from error

    def replace(self, labels: Iterable[Label]) -> None:
        write_file(self.path, _lines(labels))

    def _parse(self, line: bytes, number: int) -> Label:
        try:
            fields = json.loads(line)
            point, answer = np.array(fields["x"], float), fields["answer"]
            if answer is not None and np.array(answer).dtype.kind not in "bif":
                raise ValueError(answer)
        except (ValueError, TypeError, KeyError) as error:
            raise self._no_label(number) from error
        return point.ravel(), None if answer is None else np.ravel(answer)

    def _no_label(self, number: int) -> Error:
        return Error(f"Line {number} of '{self.path}' is not a label. Give another label_file, or mend it.")

    def _unusable(self, error: OSError) -> Error:
        return Error(f"Cannot keep labels in '{self.path}': {error.strerror}. Give another label_file.")


def _lines(labels: Iterable[Label]) -> bytes:
    rows = ({"x": x.tolist(), "answer": None if answer is None else answer.tolist()} for x, answer in labels)
    return "".join(json.dumps(row) + "\n" for row in rows).encode()
