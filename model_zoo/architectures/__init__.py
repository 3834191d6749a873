"""Network builders. A builder's name is its key in recipes and checkpoints, so it must not change.

Exports copy this package, so it imports no part of striate but the layers.
"""

from collections.abc import Callable

from torch import nn

from .adapted_retrofit import adapted_retrofit
from .complex_cell_nets import complexcell, complexcell_conv, complexcell_stack, sigmoid_net
from .convnets import alexnet, cnn2, vgg16
from .cortex_decoder import cortex_decoder
from .divnorm_insertion import add_divnorm
from .pixels import pixels
from .resnet_vit import resnet, vit
from .retrofit import retrofit
from .variants import initialize_in_groups

__all__ = ["ARCHITECTURES", "add_divnorm", "initialize_in_groups"]

ARCHITECTURES: dict[str, Callable[..., nn.Module]] = {
    builder.__name__: builder
    for builder in (
        adapted_retrofit,
        alexnet,
        cnn2,
        complexcell,
        complexcell_conv,
        complexcell_stack,
        cortex_decoder,
        pixels,
        resnet,
        retrofit,
        sigmoid_net,
        vgg16,
        vit,
    )
}
