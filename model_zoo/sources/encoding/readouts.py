"""The modules that map one layer's activations to the responses of recorded units."""

from collections.abc import Iterable, Sequence

from torch import Tensor, nn


def flatten_features(activations: Tensor) -> Tensor:
    """Return (batch, …) `activations` as (batch, features), in an order that does not copy a channels-last map."""
    if activations.dim() == 4:
        activations = activations.movedim(1, -1)
    return activations.reshape(len(activations), -1)


class LinearReadout(nn.Module):
    """An affine function of all features of a layer.

    Args:
        feature_means: The mean of the training stimuli, (features,).
        weights: (features, units), or (features, rank) with `loadings`.
        bias: The response to `feature_means`, (units,).
        loadings: The second factor of a low-rank weight matrix, (rank, units).
    """

    feature_means: Tensor
    weights: Tensor
    bias: Tensor
    loadings: Tensor | None

    def __init__(self, feature_means: Tensor, weights: Tensor, bias: Tensor, loadings: Tensor | None = None) -> None:
        super().__init__()
        self.register_buffer("feature_means", feature_means)
        self.register_buffer("weights", weights)
        self.register_buffer("bias", bias)
        self.register_buffer("loadings", loadings)

    def forward(self, activations: Tensor) -> Tensor:
        """Map (batch, …) `activations` to (batch, units)."""
        features = flatten_features(activations).to(self.weights.dtype)
        responses = (features - self.feature_means) @ self.weights
        if self.loadings is not None:
            responses = responses @ self.loadings
        return responses + self.bias


class MaskPooling(nn.Module):
    """The weighted means of a layer's channels over its positions, under each of several masks.

    Args:
        masks: (masks, positions). A position's index counts through `position_axes`, in their order.
        position_axes: The axes of one image's activations that index positions.
        channel_count: The number of values at one position.
    """

    masks: Tensor

    def __init__(self, masks: Tensor, position_axes: Sequence[int], channel_count: int) -> None:
        super().__init__()
        self.register_buffer("masks", masks)
        self.position_axes = tuple(position_axes)
        self.channel_count = channel_count

    def forward(self, activations: Tensor) -> Tensor:
        """Map (batch, …) `activations` to (batch, masks, channels)."""
        batch_axes = [axis + 1 for axis in self.position_axes]
        positions_first = activations.movedim(batch_axes, list(range(1, len(batch_axes) + 1)))
        by_position = positions_first.reshape(len(activations), -1, self.channel_count)
        return self.masks.to(activations.device) @ by_position.to(self.masks.dtype)


class MaskWeights(nn.Module):
    """Each unit's channel weights under its selected masks. There is one row for each pair of a mask and a unit.

    Args:
        channel_means: The mean of the training stimuli, (masks, channels).
        weights: (rows, channels), sorted by mask.
        unit_indices: The unit of each row, (rows,).
        row_counts: The number of rows of each mask, (masks,).
        bias: The response to `channel_means`, (units,).
    """

    channel_means: Tensor
    weights: Tensor
    unit_indices: Tensor
    row_counts: Tensor
    bias: Tensor

    def __init__(
        self, channel_means: Tensor, weights: Tensor, unit_indices: Tensor, row_counts: Tensor, bias: Tensor
    ) -> None:
        super().__init__()
        self.register_buffer("channel_means", channel_means)
        self.register_buffer("weights", weights)
        self.register_buffer("unit_indices", unit_indices)
        self.register_buffer("row_counts", row_counts)
        self.register_buffer("bias", bias)

    def forward(self, channels_by_mask: Iterable[Tensor]) -> Tensor:
        """Return the (batch, units) responses, given the (batch, channels) pooled activations of each mask."""
        row_counts = self.row_counts.tolist()
        weights_by_mask = self.weights.split(row_counts)
        units_by_mask = self.unit_indices.split(row_counts)
        responses = None  # (units, batch), in which a unit's values are contiguous
        for index, channels in enumerate(channels_by_mask):
            if responses is None:
                responses = channels.new_zeros(len(self.bias), len(channels))
            if row_counts[index]:
                terms = weights_by_mask[index] @ (channels - self.channel_means[index]).T
                responses.index_add_(0, units_by_mask[index], terms)
        assert responses is not None
        return responses.T + self.bias


class SpatialReadout(nn.Module):
    """For each unit, a sum of terms that are each a spatial mask times channel weights."""

    def __init__(self, pooling: MaskPooling, mask_weights: MaskWeights) -> None:
        super().__init__()
        self.pooling = pooling
        self.mask_weights = mask_weights

    def forward(self, activations: Tensor) -> Tensor:
        """Map (batch, …) `activations` to (batch, units)."""
        return self.mask_weights(self.pooling(activations).unbind(1))


def rebuild_readout(tensors: dict[str, Tensor], position_axes: Sequence[int] | None) -> nn.Module:
    """Return the readout whose `state_dict` is `tensors`. `position_axes` is None for a `LinearReadout`."""
    if position_axes is None:
        return LinearReadout(**tensors)
    mask_weights = MaskWeights(**select_prefixed(tensors, "mask_weights."))
    pooling = MaskPooling(tensors["pooling.masks"], position_axes, mask_weights.weights.shape[1])
    return SpatialReadout(pooling, mask_weights)


def select_prefixed(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """Return the entries of `tensors` whose names start with `prefix`, without that prefix."""
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
