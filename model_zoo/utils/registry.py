"""A registry of plugins: the built-in ones, and those that other packages add through an entry point."""

from collections.abc import Iterator
from functools import cached_property
from typing import Generic, Protocol, TypeVar

from striate.model_zoo.utils.errors import make_unknown_name_error, wrap_errors


class NamedPlugin(Protocol):
    """An object that a `Registry` can look up."""

    @property
    def name(self) -> str:
        """The key of the plugin in its registry."""


PluginT = TypeVar("PluginT", bound=NamedPlugin)


class Registry(Generic[PluginT]):
    """The plugins of one kind. Entry points are loaded only when iteration passes the built-in plugins.

    Args:
        kind: The name of the plugins' type in error messages, such as "model source".
        entry_point_group: The group in which other packages register plugins.
        built_in: striate's plugins, which take precedence.
    """

    def __init__(self, kind: str, entry_point_group: str, built_in: list[PluginT]) -> None:
        self.kind = kind
        self.entry_point_group = entry_point_group
        self.built_in = built_in

    @cached_property
    def _installed_plugins(self) -> list[PluginT]:
        import importlib.metadata

        plugins = []
        for entry_point in importlib.metadata.entry_points(group=self.entry_point_group):
            with wrap_errors(f"Cannot load the {self.kind} {entry_point.value}", "Repair or uninstall its package."):
                plugins.append(entry_point.load())
        return plugins

    def __iter__(self) -> Iterator[PluginT]:
        """Yield the built-in plugins, and then the installed ones."""
        yield from self.built_in
        yield from self._installed_plugins

    def __getitem__(self, name: str) -> PluginT:
        """Return the first plugin called `name`, or raise a `StriateError` that suggests similar names."""
        for plugin in self:
            if plugin.name == name:
                return plugin
        raise make_unknown_name_error(self.kind, name, [plugin.name for plugin in self])
