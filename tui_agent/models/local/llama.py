"""A llama-server on loopback, behind a random key, that cannot outlive us."""

import asyncio
import secrets
import socket
from pathlib import Path

from tui_agent.config.providers import loopback_url
from tui_agent.core.errors import ModelError
from tui_agent.core.text import visible
from tui_agent.workspace.processes import Process, Program, Tail, pump

_NOT_TUNING = ("HF_REPO", "HF_FILE", "MODEL_URL", "DOCKER_REPO", "API_PREFIX", "SSL_KEY_FILE", "SSL_CERT_FILE")
"""The `LLAMA_ARG_` variables that would load another model, or serve it where we do not look."""


class LlamaServer:
    """One server process. `start` makes one and waits until its model has loaded."""

    def __init__(self, process: Process, port: int, key: str) -> None:
        self.url, self.key = loopback_url(port), key
        self._process, self._log = process, Tail(1_500)
        self._reading = asyncio.create_task(pump(process.stdout, self._log.add))

    @classmethod
    async def start(cls, program: Path, weights: Path, environment: dict[str, str]) -> "LlamaServer":
        port, key = _free_port(), secrets.token_hex(24)
        argv = [str(program), "-m", str(weights), "--host", "127.0.0.1", "--port", str(port), "--no-webui"]
        env = {name: value for name, value in environment.items() if name.removeprefix("LLAMA_ARG_") not in _NOT_TUNING}
        env["LLAMA_API_KEY"] = key  # any user could read it in an argument
        server = cls(await Process.start(Program(argv, env, cwd=Path.cwd(), tethered=True)), port, key)
        loaded = False
        try:
            loaded = await server._loaded()
        finally:
            if not loaded:
                await server.stop()
        if not loaded:
            last_words = visible("\n".join(str(server._log).splitlines()[-6:]))
            raise ModelError(
                f"{program} could not serve {weights}. Check that the file is a whole GGUF model, that it fits "
                f"in memory and that llama.cpp is recent enough for it. Its last words:\n{last_words}"
            )
        return server

    @property
    def running(self) -> bool:
        return self._process.code is None

    async def stop(self) -> None:
        await self._process.stop()
        await self._reading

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


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
