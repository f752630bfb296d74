"""Serves folders to this machine alone, with the two headers that let a page use threads."""

import argparse
import contextlib
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any


def make_handler(folders: dict[str, Path], isolated: bool) -> type[SimpleHTTPRequestHandler]:
    class Handler(SimpleHTTPRequestHandler):
        extensions_map = {".mjs": "text/javascript", ".wasm": "application/wasm"}  # noqa: RUF012

        def translate_path(self, path: str) -> str:
            prefix = max((prefix for prefix in folders if path.startswith(f"{prefix}/")), key=len, default=None)
            if prefix is None:
                return ""
            self.directory = str(folders[prefix])
            return super().translate_path(path.removeprefix(prefix))

        def end_headers(self) -> None:
            if isolated:
                self.send_header("Cross-Origin-Opener-Policy", "same-origin")
                self.send_header("Cross-Origin-Embedder-Policy", "require-corp")
            self.send_header("Cache-Control", "no-cache")
            super().end_headers()

        def log_message(self, *_: Any, **__: Any) -> None:
            pass

    return Handler


def mount(text: str) -> tuple[str, Path]:
    prefix, _, folder = text.partition("=")
    if not prefix.startswith("/") or not folder or not Path(folder).is_dir():
        raise argparse.ArgumentTypeError(f"expected /PREFIX=FOLDER with a folder that exists, got '{text}'")
    return prefix.rstrip("/"), Path(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mounts", nargs="+", type=mount, metavar="/PREFIX=FOLDER")
    parser.add_argument("--port", type=int, default=8000, help="0 takes a free one")
    parser.add_argument(
        "--no-isolation", action="store_true", help="leave the headers out, so that pages get one thread"
    )
    arguments = parser.parse_args()
    handler = make_handler(dict(arguments.mounts), not arguments.no_isolation)
    with ThreadingHTTPServer(("127.0.0.1", arguments.port), handler) as server, contextlib.suppress(KeyboardInterrupt):
        print(f"http://127.0.0.1:{server.server_port}/", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
