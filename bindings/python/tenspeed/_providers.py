"""The providers of this machine, and the ways to ask for them."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from tenspeed import _native

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[Any, Any]]]
ProviderOptions: TypeAlias = Sequence[Mapping[Any, Any]]


def get_available_providers() -> list[str]:
    """The providers that work on this machine, best first."""
    return _native.available_providers()


def get_all_providers() -> list[str]:
    """The providers that Tenspeed has, whether or not they work on this machine."""
    return list(dict.fromkeys(["TensorrtExecutionProvider", "CUDAExecutionProvider", *_native.available_providers()]))


def get_device() -> str:
    """Returns "GPU" if a provider for one works on this machine, else "CPU"."""
    return "GPU" if "CUDAExecutionProvider" in get_available_providers() else "CPU"


def read_choices(providers: Providers | None, provider_options: ProviderOptions | None) -> dict[str, dict[str, str]]:
    """The options by provider, in order of preference. Of a repeated name the first counts."""
    if isinstance(providers, str):
        raise TypeError(f"providers must be a list, such as [{providers!r}]")
    entries: list[Any] = list(providers or ())
    if provider_options:
        if isinstance(provider_options, Mapping) or len(provider_options) != len(entries):
            raise ValueError(
                f"provider_options must be a list with a dict for each of {entries}, got {provider_options!r}"
            )
        entries = list(zip(entries, provider_options, strict=True))

    choices: dict[str, dict[str, str]] = {}
    for entry in entries:
        match entry:
            case str(name):
                choices.setdefault(name, {})
            case (str(name), Mapping() as options):
                choices.setdefault(name, {str(key): str(value) for key, value in options.items()})
            case _:
                raise ValueError(f"a provider must be a name or a pair of a name and a dict, got {entry!r}")
    return choices
