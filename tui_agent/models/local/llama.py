"""A llama-server on loopback, behind a random key, that cannot outlive us."""

import asyncio
import secrets
import socket
import subprocess
import tempfile
from pathlib import Path

from tui_agent.config.providers import loopback_url
from tui_agent.core.errors import ModelError
from tui_agent.core.text import visible

# Only we hold the other end of its stdin. However we end, `read` returns, and kills the server's process group.
_TETHERED = 'exec 3<&0; (read -r _ <&3; kill -s KILL 0) & exec "$@" </dev/null 3<&-'

_NOT_TUNING = ("HF_REPO", "HF_FILE", "MODEL_URL", "DOCKER_REPO", "API_PREFIX", "SSL_KEY_FILE", "SSL_CERT_FILE")
"""The `LLAMA_ARG_` variables that would load another model, or serve it where we do not look."""


class LlamaServer:
    """One server process. `start` makes one and waits until its model has loaded."""

    def __init__(self, program: Path, weights: Path, environment: dict[str, str]) -> None:
        port = _free_port()
        self.url, self.key = loopback_url(port), secrets.token_hex(24)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the process)
        kept = {
            name: value for name, value in environment.items() if name.removeprefix("LLAMA_ARG_") not in _NOT_TUNING
        }
        command = [str(program), "-m", str(weights), "--host", "127.0.0.1", "--port", str(port), "--no-webui"]
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _TETHERED, "sh", *command],
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=self._log,
            env=kept | {"LLAMA_API_KEY": self.key},  # any user could read it in an argument
            start_new_session=True,
        )

    @classmethod
    async def start(cls, program: Path, weights: Path, environment: dict[str, str]) -> "LlamaServer":
        server = cls(program, weights, environment)
        try:
            if not await server._loaded():
                raise ModelError(
                    f"{program} could not serve {weights}. Check that the file is a whole GGUF model, that it fits "
                    f"in memory and that llama.cpp is recent enough for it. Its last words:\n{server._last_words()}"
                )
        except BaseException:
            await server.stop()
            raise
        return server

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    async def stop(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()
        self._log.close()
        await asyncio.to_thread(self._process.wait)

    async def _loaded(self) -> bool:
        import httpx2

        async with httpx2.AsyncClient(trust_env=False, verify=False, timeout=1) as client:
            while self.running:
                try:
                    if (await client.get(self.url.removesuffix("/v1") + "/health")).is_success:
                        return True
                except httpx2.HTTPError:
                    pass  # not listening yet
                await asyncio.sleep(0.05)
        return False

    def _last_words(self) -> str:
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").splitlines()
        return visible("\n".join(lines[-6:]))[-1500:]


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
