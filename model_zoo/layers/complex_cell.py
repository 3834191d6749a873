"""Complex cells, dense and convolutional: the energy model, Rust et al. (2005) and Bergstra & Bengio (2009)."""

import math
from typing import Literal, NamedTuple, get_args

import torch
from torch import Tensor, nn
from torch.nn import functional

CellKind = Literal["energy", "rust", "bergstra"]

# Added under each square root, whose derivative is infinite at zero.
ROOT_EPSILON = 1e-8


class RustScalars(NamedTuple):
    """The constants of Rust's cell: a + (β·E^ζ − δ·S^ζ) / (1 + γ·E^ζ + ε·S^ζ).

    Attributes:
        a: The spontaneous rate.
        beta: The weight of the excitation.
        delta: The weight of the subtractive suppression.
        gamma: The weight of the excitation in the denominator.
        epsilon: The weight of the suppression in the denominator.
        zeta: The exponent.
    """

    a: float = 0.0
    beta: float = 1.0
    delta: float = 1.0
    gamma: float = 1.0
    epsilon: float = 1.0
    zeta: float = 0.5


class _Cells(nn.Module):
    """The parameters and the nonlinearity that dense and convolutional cells share.

    `weight` has shape (filters per cell × cells, …), with the cell index varying fastest: first every cell's linear
    filter (energy cells have none), then the excitatory filters, then the inhibitory ones. One matrix product or
    convolution therefore applies them all.
    """

    def __init__(
        self,
        filter_shape: tuple[int, ...],
        cells: int,
        excitatory: int,
        inhibitory: int | None,
        kind: CellKind,
        scalars: RustScalars | None,
        learn_scalars: bool,
    ) -> None:
        super().__init__()
        if kind not in get_args(CellKind):
            raise ValueError(f"`kind` must be 'energy', 'rust' or 'bergstra'; got {kind!r}.")
        if inhibitory is None:
            inhibitory = 0 if kind == "energy" else 2
        if min(excitatory, inhibitory) < 0:
            raise ValueError(f"`excitatory` and `inhibitory` must be non-negative; got {excitatory} and {inhibitory}.")
        if kind == "energy" and (inhibitory or not excitatory):
            raise ValueError(
                "kind='energy' requires a positive `excitatory` and `inhibitory=0`; "
                f"got excitatory={excitatory}, inhibitory={inhibitory}."
            )
        if kind != "rust" and (scalars or learn_scalars):
            raise ValueError(f"`scalars` and `learn_scalars` require kind='rust'; got kind={kind!r}.")
        self.cells = cells
        self.kind = kind
        self.linear = int(kind != "energy")
        self.excitatory = excitatory
        self.inhibitory = inhibitory
        filter_count = (self.linear + excitatory + inhibitory) * cells
        self.weight = nn.Parameter(torch.empty(filter_count, *filter_shape))
        self.bias = nn.Parameter(torch.empty(cells)) if kind == "bergstra" else None
        self.initial_scalars = scalars or RustScalars()
        self.scalars = nn.Parameter(torch.empty(6), requires_grad=learn_scalars) if kind == "rust" else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw new random filters, and restore the initial bias and scalars."""
        bound = 1 / math.sqrt(self.weight[0].numel())
        nn.init.uniform_(self.weight, -bound, bound)
        if self.bias is not None:
            nn.init.zeros_(self.bias)
        if self.scalars is not None:
            with torch.no_grad():
                self.scalars.copy_(torch.tensor(self.initial_scalars))

    def split_filters(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return the linear, excitatory and inhibitory filters, each of shape (filters per cell, cells, …)."""
        linear, excitatory, inhibitory = self._split_by_role(self.compute_effective_weight(), 0)
        return linear, excitatory, inhibitory

    def compute_effective_weight(self) -> Tensor:
        """Return the filters that the forward pass applies, in the shape of `weight`."""
        return self.weight

    def _split_by_role(self, values: Tensor, axis: int) -> tuple[Tensor, ...]:
        filter_counts = [self.linear, self.excitatory, self.inhibitory]
        return values.unflatten(axis, (sum(filter_counts), self.cells)).split(filter_counts, dim=axis)

    def compute_rates(self, drive: Tensor) -> Tensor:
        """Map filter outputs of shape (…, filters per cell × cells) to rates of shape (…, cells)."""
        dtype = torch.promote_types(drive.dtype, torch.float32)  # squares overflow in half precision
        linear, excitatory, inhibitory = self._split_by_role(drive.to(dtype), drive.dim() - 1)
        excitation = (excitatory * excitatory).sum(-2) + ROOT_EPSILON
        suppression = (inhibitory * inhibitory).sum(-2) + ROOT_EPSILON
        if self.bias is not None:
            rectified = functional.softplus(linear.squeeze(-2) + self.bias)
            excitation = (excitation + rectified.square()).sqrt()
            suppression = suppression.sqrt()
            rates = (excitation - suppression) / (1 + excitation + suppression)
        elif self.scalars is not None:
            a, beta, delta, gamma, epsilon, zeta = self.scalars.to(dtype).unbind()
            rectified = linear.squeeze(-2).relu()
            # With absolute values, training can neither zero the denominator nor make the exponent negative.
            excitation = (excitation + rectified.square()) ** zeta.abs()
            suppression = suppression ** zeta.abs()
            pool = 1 + gamma.abs() * excitation + epsilon.abs() * suppression
            rates = a + (beta * excitation - delta * suppression) / pool
        else:
            rates = excitation.sqrt()
        return rates.to(drive.dtype)

    def extra_repr(self) -> str:
        """Return the settings that `repr` shows."""
        return (
            f"{tuple(self.weight.shape[1:])}, cells={self.cells}, excitatory={self.excitatory}, "
            f"inhibitory={self.inhibitory}, kind={self.kind}"
        )


class ComplexCell(_Cells):
    """A fully connected layer of complex cells.

    With E and S the summed squares of the excitatory and the inhibitory filters' outputs, `kind` is
    - "energy": √E;
    - "rust": the formula of `RustScalars`, where E includes max(0, w·x)²;
    - "bergstra": (√E − √S) / (1 + √E + √S), where E includes softplus(w·x + b)².

    Args:
        in_features: The length of the input.
        cells: The number of cells.
        excitatory: The number of excitatory filters per cell.
        inhibitory: The number of inhibitory filters per cell. Defaults to 2, or to 0 for energy cells.
        kind: The cell model.
        scalars: The constants of Rust's cell.
        learn_scalars: Whether `scalars` are trained.
    """

    def __init__(
        self,
        in_features: int,
        cells: int,
        excitatory: int = 2,
        inhibitory: int | None = None,
        *,
        kind: CellKind = "bergstra",
        scalars: RustScalars | None = None,
        learn_scalars: bool = False,
    ) -> None:
        super().__init__((in_features,), cells, excitatory, inhibitory, kind, scalars, learn_scalars)

    def forward(self, inputs: Tensor) -> Tensor:
        """Map `inputs` of shape (…, in_features) to rates of shape (…, cells)."""
        return self.compute_rates(functional.linear(inputs, self.weight))


class ComplexCell2d(_Cells):
    """A convolutional layer of complex cells: `ComplexCell` applied at every position of an image.

    Args:
        in_channels: The number of input channels.
        cells: The number of output channels.
        kernel_size: The height and width of each filter.
        stride: The stride of the convolution.
        padding: The zero padding on each edge. Defaults to `kernel_size // 2`.
        excitatory: The number of excitatory filters per cell.
        inhibitory: The number of inhibitory filters per cell. Defaults to 2, or to 0 for energy cells.
        kind: The cell model.
        scalars: The constants of Rust's cell.
        learn_scalars: Whether `scalars` are trained.
        zero_mean: Whether each filter sums to zero, and so ignores the local luminance.
    """

    def __init__(
        self,
        in_channels: int,
        cells: int,
        kernel_size: int,
        stride: int = 1,
        padding: int | None = None,
        *,
        excitatory: int = 2,
        inhibitory: int | None = None,
        kind: CellKind = "bergstra",
        scalars: RustScalars | None = None,
        learn_scalars: bool = False,
        zero_mean: bool = False,
    ) -> None:
        filter_shape = (in_channels, kernel_size, kernel_size)
        super().__init__(filter_shape, cells, excitatory, inhibitory, kind, scalars, learn_scalars)
        self.stride = stride
        self.padding = kernel_size // 2 if padding is None else padding
        self.zero_mean = zero_mean

    def compute_effective_weight(self) -> Tensor:
        """Return `weight`, with each filter's mean subtracted if `zero_mean` is set."""
        if self.zero_mean:
            return self.weight - self.weight.mean((1, 2, 3), keepdim=True)
        return self.weight

    def forward(self, images: Tensor) -> Tensor:
        """Map (batch, in_channels, height, width) to rates of shape (batch, cells, output height, output width)."""
        drive = functional.conv2d(images, self.compute_effective_weight(), stride=self.stride, padding=self.padding)
        return self.compute_rates(drive.movedim(-3, -1)).movedim(-1, -3)

    def extra_repr(self) -> str:
        """Return the settings that `repr` shows."""
        return f"{super().extra_repr()}, stride={self.stride}, padding={self.padding}"
