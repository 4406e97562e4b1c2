"""What a formulation is, for the user to read."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Summary:
    """The size of a formulation, its kind, and the reason for that kind."""

    reason: str
    variables: int
    binaries: int
    rows: int
    nonzeros: int
    units: int
    fixed_units: int
    largest_big_m: float
    nonlinear_rows: int
    is_convex: bool

    @property
    def kind(self) -> str:
        """One of "LP", "MIP", "convex NLP", "NLP" and "MINLP"."""
        if not self.nonlinear_rows:
            return "MIP" if self.binaries else "LP"
        return "MINLP" if self.binaries else "convex NLP" if self.is_convex else "NLP"

    def __str__(self) -> str:
        nonlinear = f" ({self.nonlinear_rows} nonlinear)" if self.nonlinear_rows else ""
        sizes = f"{self.variables} variables, {self.binaries} binaries, {self.rows} rows{nonlinear}"
        fixed = f"{self.fixed_units} of {self.units} units fixed by bounds"
        big_m = f"; largest big-M {self.largest_big_m:.4g}" if self.binaries else ""
        return f"{self.kind}: {self.reason}\n{sizes}, {self.nonzeros} nonzeros\n{fixed}{big_m}"

    __repr__ = __str__
