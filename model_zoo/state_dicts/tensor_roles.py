"""Classification of the checkpoint tensors that a network does not load.

A tensor is assumed to affect the network's output unless a rule here says that it cannot. Each `name` is a dotted key
without the prefix that it shares with the network's own keys.
"""

import re

from torch import Tensor

# The patterns match whole words in one part of a name, in snake case.
# These have parameters of any shape, such as a perceptual loss's filters or their gradients' moments.
TRAINING_MODULE_PATTERN = re.compile(
    r"""(?<![a-z])(
        optim|optimi[sz]ers?|exp_avg|momentum_buffer|schedulers?|callbacks|(amp|grad|loss)_scaler
        |loss(es)?|criteri(on|a)|(class|pos|sample)_(weights?|counts?)|teacher|discriminator|mask_token
    )(?![a-z])""",
    re.VERBOSE,
)
# These could also name a layer (f1, sampler), so they do not apply to a tensor that resembles a layer's.
TRAINING_RECORD_PATTERN = re.compile(
    r"""(?<![a-z])(
        opt|lrs?|grads?|growth_tracker|queue|memory_bank|history|logs|loops|ema_decay|total_(ops|params)
        |sampler|rng|(random|generator)_states?|seeds?|(train|val|test)_(indices|idx)
        |metrics?|meters?|accs?|accurac(y|ies)|(top|prec|f)_?\d|recall|auc|auroc|m?iou|confusion|confmat|scores?
        |(train|val|valid|test|best)_(precision|map|errors?|val|value)|preds|predictions|targets|labels
    )(?![a-z])
    |^(tp|fp|tn|fn|total|correct|mean_value|sum_\w+_error|best)$""",  # the states of torchmetrics
    re.VERBOSE,
)
OPTIMIZER_STATE_PATTERN = re.compile(r"(^|\.)state\.\d+\.\w+$")
FRONT_END_PATTERN = re.compile(r"normali[sz]|standardi[sz]|whiten|preproc|front|retina|filter|(?<![a-z])(input|stem)")
COUNTER_PATTERN = re.compile(
    r"(?<![a-z])(steps?|epochs?|iter\w*|updates?|batches|count(er)?|n_averaged|initted)$|_tracked$"
)
SCALING_PATTERN = re.compile(
    r"(?<![a-z])(mean|mu|std|sigma|var|scale|gain|shift|offset|weight|bias|temp|temperature|alpha|beta|gamma)$"
)
HEAD_PATTERN = re.compile(r"(?<![a-z])(heads?|classifiers?|fc|projector|predictor|prototypes|decoder)(?![a-z])")
FILTER_DIMENSIONS = 4


def is_training_state(name: str, value: object = None) -> bool:
    """Return whether a tensor belongs to an optimizer, a loss, a metric or another part that only training uses."""
    if OPTIMIZER_STATE_PATTERN.search(name):
        return True
    parts = _split_name(name)
    is_filter = isinstance(value, Tensor) and value.dim() >= FILTER_DIMENSIONS
    resembles_layer = is_filter or (SCALING_PATTERN.search(parts[-1]) and not _is_scalar(value))
    for part in parts:
        if FRONT_END_PATTERN.search(part):
            return False
        if TRAINING_MODULE_PATTERN.search(part) or (TRAINING_RECORD_PATTERN.search(part) and not resembles_layer):
            return True
    return False


def is_counter(name: str, value: object) -> bool:
    """Return whether `value` is one integer whose `name` says that it counts steps."""
    if not (isinstance(value, Tensor) and _is_scalar(value) and float(value).is_integer()):
        return False
    return bool(COUNTER_PATTERN.search(_split_name(name)[-1]))


def is_logged_value(name: str, value: object) -> bool:
    """Return whether `value`, stored outside any module's state, is one number that does not scale an input."""
    parts = _split_name(name)
    is_transform = SCALING_PATTERN.search(parts[-1]) or any(FRONT_END_PATTERN.search(part) for part in parts)
    return _is_scalar(value) and not is_transform


def is_head(name: str) -> bool:
    """Return whether the first part of `name` is that of a module which reads a backbone's output."""
    first_part = _split_name(name)[0]
    return bool(HEAD_PATTERN.search(first_part)) and not FRONT_END_PATTERN.search(first_part)


def _split_name(name: str) -> list[str]:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower().split(".")


def _is_scalar(value: object) -> bool:
    return isinstance(value, Tensor) and value.numel() == 1 and not value.is_complex()
