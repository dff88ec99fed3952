"""Compiles the recorder's C parts where there is a C compiler. Without it, `record` is slower and checks less."""

import os
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_SOURCES = "connectors/tracer/agent/**/*.c"


class CompiledParts(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._folder = tempfile.TemporaryDirectory()
        for source in Path(self.root).glob(_SOURCES) if sys.platform == "linux" else ():  # The sandbox needs Linux.
            own = source.with_suffix(".so" if source.parent.name == "preloaded" else ".abi3.so")
            built = own if version == "editable" else Path(self._folder.name, own.name)
            if self._compile(source, built) and built != own:
                build_data["force_include"][str(built)] = str(own.relative_to(self.root))
                build_data.update(pure_python=False, infer_tag=True)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._folder.cleanup()

    def _compile(self, source: Path, built: Path) -> bool:
        built.unlink(missing_ok=True)
        compiler, headers = shlex.split(os.environ.get("CC", "cc")), sysconfig.get_path("include")
        options = ["-O2", "-shared", "-fPIC", "-s", f"-I{headers}", "-o", built]
        try:
            subprocess.run([*compiler, *options, source, "-ldl"], check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            self.app.display_warning(
                f"`investigator record` will be slower or check less without {source.name}: {error}"
            )
            return False
        return True
