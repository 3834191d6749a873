"""A network to train that a user's file.py:function builds."""

import contextlib
from pathlib import Path

import torch
from torch import Generator, Tensor, nn

from striate.model_zoo.checkpoint import CheckpointMetadata
from striate.model_zoo.sources.script import ScriptSource
from striate.model_zoo.sources.script_checkpoints import record_script
from striate.model_zoo.sources.training_metadata import has_explicit_preprocessing
from striate.model_zoo.utils.devices import fork_rng
from striate.model_zoo.utils.errors import StriateError, wrap_errors
from striate.model_zoo.utils.hashing import hash_files
from striate.model_zoo.utils.random_weights import copy_module

PROBE_IMAGE_COUNT = 2


class ScriptNetwork:
    """The network of a file.py:function architecture, checked so that its checkpoint will load as it was trained.

    Attributes:
        module: The network before training, in evaluation mode.
        code_hashes: The hash of the script and of each module that it imports from its directory, by absolute path.
        memory_format: Channels-last if the network accepts it, which is faster, and otherwise contiguous.
    """

    def __init__(self, metadata: CheckpointMetadata) -> None:
        """Call the function under the run's seed, and raise if its network does not fit `metadata`."""
        self._name = str(metadata.script_name)
        self._metadata = metadata
        preprocessing = metadata.preprocessing
        model = ScriptSource().load(self._name, metadata.seed)
        if not metadata.base and has_explicit_preprocessing(model) and model.preprocess != preprocessing:
            raise StriateError(
                f"Training uses the recipe's {preprocessing}; {self._name} returns {model.preprocess}. "
                "Set `size`, `mean` and `std` to match, or return the module alone."
            )
        assert model.script is not None
        self.module = self._complete_network(model.module)
        self.code_hashes = hash_files(model.script.code_paths)
        self._absolute_name = f"{model.script.code_paths[0]}:{model.script.function_name}"

        image_shape = (len(preprocessing.mean), preprocessing.size, preprocessing.size)
        self._probe_inputs = torch.randn(PROBE_IMAGE_COUNT, *image_shape, generator=Generator().manual_seed(0))
        message = f"{self._name} cannot take this recipe's images of shape {image_shape}"
        with wrap_errors(message, "Check `size` and `mean`."):
            output = self._run_probe(self.module, metadata.seed)  # also initializes lazy layers
        self._check_trainable(output, len(metadata.classes))
        self._check_state_is_complete()
        self.memory_format = self._select_memory_format()

    def record_checkpoint(self, path: Path) -> None:
        """Let the checkpoint at `path` be used as a model without naming the function again."""
        record_script(path, self._absolute_name, self.code_hashes)

    def _complete_network(self, module: nn.Module) -> nn.Module:
        """Return the function's `module` on the CPU, behind its front end if it is a retrofit's base."""
        module = module.cpu()
        if self._metadata.base:
            with fork_rng(self._metadata.seed):
                module = self._metadata.attach_front_end(module)
        return module.eval()

    def _run_probe(self, module: nn.Module, seed: int = 0) -> object:
        with torch.no_grad(), fork_rng(seed):
            return module(self._probe_inputs.clone())

    def _check_trainable(self, output: object, class_count: int) -> None:
        """Raise unless the network has trainable parameters and, for a classifier, one logit for each class."""
        if not any(parameter.requires_grad for parameter in self.module.parameters()):
            raise StriateError(f"{self._name} has no trainable parameters. Add a layer that has some.")
        for name, value in self.module.state_dict().items():
            if not isinstance(value, Tensor):
                raise StriateError(f"A checkpoint stores only tensors; {name} of {self._name} is not one.")
        actual = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
        expected = (PROBE_IMAGE_COUNT, class_count)
        if class_count and actual != expected:
            raise StriateError(
                f"{self._name} must return logits of shape {expected} for {PROBE_IMAGE_COUNT} images and the data's "
                f"{class_count} classes; got {actual}. Change its last layer."
            )

    def _check_state_is_complete(self) -> None:
        """Raise unless the `state_dict` restores this network in one that is built as it will be for scoring."""
        rebuilt_module = self._complete_network(ScriptSource().load(self._name).module)
        try:
            rebuilt_module.load_state_dict(self.module.state_dict())
            torch.testing.assert_close(self._run_probe(rebuilt_module), self._run_probe(self.module))
        except (AssertionError, RuntimeError, TypeError) as error:
            raise StriateError(
                f"{self._name} builds another network at each call, even with the same `state_dict`, so a checkpoint "
                "would not restore it. Store each random tensor as a parameter or with `register_buffer`."
            ) from error

    def _select_memory_format(self) -> torch.memory_format:
        with contextlib.suppress(RuntimeError), torch.no_grad(), fork_rng(0):  # `view` fails in channels-last
            module = copy_module(self.module).to(memory_format=torch.channels_last)
            module(self._probe_inputs.clone(memory_format=torch.channels_last))
            return torch.channels_last
        return torch.contiguous_format

    def move_to_device(self, device: torch.device) -> None:
        """Move `module` to `device`, and make it and its inputs use `memory_format`."""
        if self.memory_format == torch.channels_last:
            self.module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        else:
            self.module.to(device)
            self.module.register_forward_pre_hook(lambda _module, inputs: inputs[0].contiguous())
