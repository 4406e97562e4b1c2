"""What a saved network says about itself, beyond its weights."""

from dataclasses import dataclass, field

from ..errors import Error


@dataclass(frozen=True)
class Metadata:
    """Facts recorded by training. Every field is optional.

    Attributes:
        input_names: One name per input.
        lower, upper: The sampled box. The network says nothing outside it, so blocks enforce it.
        levels: Named levels of a learned set, "inner" and "outer".
        feasible_class: The class that means feasible.
        context: The name of the graph input that holds the context of a partially convex network.
        context_names: One name per value of that context.
        output_names: One name per output.
        training: What `learn` needs to go on from the file, in a form that only it reads.
    """

    input_names: tuple[str, ...] | None = None
    lower: tuple[float, ...] | None = None
    upper: tuple[float, ...] | None = None
    levels: dict[str, float] = field(default_factory=dict)
    feasible_class: int | None = None
    context: str | None = None
    context_names: tuple[str, ...] | None = None
    output_names: tuple[str, ...] | None = None
    training: str | None = field(default=None, repr=False)

    def level(self, given: float | str) -> float:
        """The level of this name, or the number itself.

        Raises:
            Error: If no level has the name.
        """
        if not isinstance(given, str):
            return given
        if given not in self.levels:
            saved = " or ".join(f'"{name}"' for name in self.levels)
            raise Error(f'The network has no level "{given}". Give a number{saved and ", " + saved}.')
        return self.levels[given]
