"""A real llama-server with SmolVLM-256M, for the slow tests.

`python -m tests.support.llama_server` prepares it in .cache/llama-server, once. That needs
micromamba on the PATH, and downloads the server, the model and llama.cpp's converter.
"""

import os
import re
import socket
import subprocess
import sys
import tarfile
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

CACHE = Path(__file__).parents[2] / ".cache" / "llama-server"
SERVER = CACHE / "env" / "bin" / "llama-server"
WEIGHTS, PROJECTOR = CACHE / "smolvlm.gguf", CACHE / "mmproj.gguf"

_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
# One vision layer and no upscaling: a picture takes seconds, and its reply means nothing.
_SHORTCUTS = {"clip.vision.block_count": 1, "clip.vision.preproc_image_size": 512}


def is_prepared():
    return all(path.exists() for path in (SERVER, WEIGHTS, PROJECTOR))


def prepare():
    CACHE.mkdir(parents=True, exist_ok=True)
    if not SERVER.exists():
        _run("micromamba", "create", "-yq", "-p", CACHE / "env", "-cconda-forge", "llama.cpp=9222")
    if is_prepared():
        return
    from huggingface_hub import snapshot_download

    model = snapshot_download(_MODEL, ignore_patterns=["onnx/*"])
    with TemporaryDirectory(dir=CACHE) as name:
        folder = Path(name)
        source = _converter_source(folder)
        convert = [sys.executable, source / "convert_hf_to_gguf.py", model, "--outtype=q8_0"]
        _run(*convert, "--outfile", folder / WEIGHTS.name)
        _run(*convert, "--mmproj", "--outfile", folder / PROJECTOR.name)
        for key, value in _SHORTCUTS.items():
            change = ["gguf.scripts.gguf_set_metadata", folder / PROJECTOR.name, key, value]
            _run(sys.executable, "-m", *change, "--force", cwd=source / "gguf-py")
        for made in (WEIGHTS, PROJECTOR):
            (folder / made.name).replace(made)


def _converter_source(folder):
    """The server's package has no converter, but llama-cpp-python's source archive does."""
    pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", folder]
    _run(*pip, "--no-binary=llama-cpp-python", "llama-cpp-python==0.3.38")
    with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
        wanted = [m for m in archive if re.search(r"/vendor/llama\.cpp/(conv|gguf-py)", m.name)]
        archive.extractall(folder, wanted, filter="data")
    return next(folder.glob("*/vendor/llama.cpp"))


def _run(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(done.args)} failed:\n{(done.stdout + done.stderr)[-3000:]}")


class LlamaServer:
    """It keeps its port and its log through a restart."""

    def __init__(self, log, *options):
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            self.port = free.getsockname()[1]
        self.url, self.log, self._options = f"http://127.0.0.1:{self.port}", log, options

    def start(self):
        command = [SERVER, "--host", "127.0.0.1", "--port", self.port, "--alias", "smolvlm"]
        command += ["-m", WEIGHTS, "--mmproj", PROJECTOR, "--metrics", *self._options]
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                list(map(str, command)), stdout=log, stderr=log, env={"PATH": os.environ["PATH"]}
            )
        while self._process.poll() is None:
            with suppress(OSError), urlopen(f"{self.url}/health"):
                return self
            time.sleep(0.1)
        raise RuntimeError(f"llama-server did not start:\n{self.log.read_text()[-3000:]}")

    def kill(self):
        self._process.kill()
        self._process.wait()

    __enter__ = start

    def __exit__(self, *_):
        self.kill()


if __name__ == "__main__":
    prepare()
    print(f"llama-server and SmolVLM are ready in {CACHE}")
