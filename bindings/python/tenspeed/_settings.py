"""The TOML file that sets up a session or a stage, and that `tenspeed tune` writes."""

import os
from dataclasses import dataclass

from tenspeed._native import stage as native
from tenspeed._options import GraphOptimizationLevel, SessionOptions, encode_path

_USUAL_SEVERITY = 2


@dataclass(frozen=True)
class Settings:
    model: str | None
    """The full path. After tuning it may be that of a model in lower precision."""
    session_options: SessionOptions
    """With the providers, which a session uses if it is given none."""
    callers: int
    """Advice: how many threads should run the session at once."""
    batch: int | None
    """Advice: the size of the inputs' first axis."""

    @classmethod
    def from_path(cls, path: str | os.PathLike[str], /) -> "Settings":
        fields = native.read_settings(encode_path(path))
        options = SessionOptions(
            graph_optimization_level=GraphOptimizationLevel(fields["level"]),
            intra_op_num_threads=fields["threads"],
            log_severity_level=-1 if fields["log_severity"] == _USUAL_SEVERITY else fields["log_severity"],
        )
        for key, value in fields["config"].items():
            options.add_session_config_entry(key, value)
        for name, provider_options in fields["providers"].items():
            options.add_provider(name, provider_options)
        return cls(os.fsdecode(fields["model"]) or None, options, fields["callers"], fields["batch"] or None)
