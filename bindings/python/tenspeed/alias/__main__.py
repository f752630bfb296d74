"""usage: python -m tenspeed.alias (SCRIPT | -m MODULE | -c CODE) [ARGUMENT ...]

Runs a program as Python would, but with `import onnxruntime` meaning Tenspeed.
"""

import os
import sys

from tenspeed.alias import _reach_children


def main() -> None:
    words = sys.argv[1:]
    if words[:1] in (["-h"], ["--help"]):
        return print(__doc__, end="")
    if not words:
        sys.exit(__doc__.strip())
    if sys.flags.ignore_environment:
        sys.exit("The alias works through PYTHONPATH, which -E and -I hide. Call tenspeed.alias.install() instead.")
    _reach_children()
    # A new interpreter gives the program its own __main__, path and tracebacks.
    own_words = 1 if sys.orig_argv[-len(words) - 1].startswith("-") else 2
    flags = sys.orig_argv[1 : -len(words) - own_words]
    os.execv(sys.executable, [sys.executable, *flags, *words])


if __name__ == "__main__":
    main()
