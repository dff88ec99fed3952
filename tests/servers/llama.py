"""A real llama-server with a small model. No test needs it, so it is fetched here, the first time it is used."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.servers.folders import run_folder
from tests.servers.network import answers, free_address
from tests.servers.process import Process
from tests.servers.programs import MissingServer, conda_prefix

CONTEXT_TOKENS = 4000


@contextmanager
def run_llama(model: str) -> Iterator[str]:
    """Its base URL. `model` is a name on Hugging Face."""
    home = conda_prefix() / "envs" / "llama"
    program, weights = home / "bin" / "llama-server", home / f"{model.replace('/', '--')}.gguf"
    if not program.exists():
        if not shutil.which("micromamba"):
            raise MissingServer("micromamba", "the other servers with it, and says where to get it")
        subprocess.run(["micromamba", "create", "-qyp", home, "-c", "conda-forge", "llama.cpp=*=cpu*"], check=True)
    if not weights.exists():
        uv, converter = Path(sys.executable).with_name("uv"), Path(__file__).with_name("to_gguf.py")
        subprocess.run([uv, "run", "--quiet", "--script", converter, model, weights], check=True)
    host, port = (address := free_address()).split(":")
    sizes = ["--ctx-size", str(CONTEXT_TOKENS), "--parallel", "1", "--seed", "1"]
    sizes += ["--threads", str(max(1, (os.cpu_count() or 1) - 1))]  # Threads that share a core slow it twentyfold.
    with (
        run_folder("llama") as folder,
        Process(
            "llama-server", [program, "--model", weights, "--host", host, "--port", port, *sizes], folder
        ) as process,
    ):
        process.wait_until_ready(lambda: answers(f"http://{address}/health"))
        yield f"http://{address}/v1"
