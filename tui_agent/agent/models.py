"""The models that an agent talks to, connected when they are first needed."""

from collections.abc import Awaitable, Callable

from tui_agent.config.load import Config
from tui_agent.core.loop.runtime import Role
from tui_agent.core.model import Model
from tui_agent.models.connect import Confirm, connect
from tui_agent.models.server.model import ServerModel


class Models:
    """A model for each role that the settings name. `main_name` overrules the configured main model."""

    def __init__(self, config: Config, main: Model | None, confirm: Confirm | None) -> None:
        self.by_role: dict[Role, Model] = {"main": main} if main else {}
        self.main_name = ""
        self.supplied = main is not None
        """Whether the program handed in a model of its own."""
        self._config, self._confirm = config, confirm

    def connect(self) -> None:
        """Fill every role. Nothing is sent yet."""
        settings = self._config.settings
        names: dict[Role, str] = {
            "main": self.main_name,
            "small": settings.small_model,
            "fallback": settings.fallback_model,
        }
        for role, name in names.items():
            if role not in self.by_role and (name or role == "main"):
                self.by_role[role] = connect(self._config, name, self._confirm)

    async def switch(self, name: str, try_it: Callable[[], Awaitable[object]] | None = None) -> None:
        """Make `name` the main model. If `try_it` then fails, the one before stays."""
        before, name_before = dict(self.by_role), self.main_name
        model = connect(self._config, name, self._confirm)
        self.by_role["main"], self.main_name = model, name
        try:
            if try_it:
                await try_it()
        except BaseException:
            del self.by_role["main"]
            self.by_role.update(before)
            self.main_name = name_before
            await model.close()
            raise
        if "main" in before:
            await before["main"].close()

    async def close(self) -> None:
        for model in list(self.by_role.values()):
            await model.close()


class Embedder:
    """The embedding model."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._model: ServerModel | None = None

    async def embed(self, texts: list[str]) -> list[list[float]]:
        self._model = self._model or connect(self._config, self._config.settings.embedding_model)
        return await self._model.embed(texts)

    async def close(self) -> None:
        if self._model:
            await self._model.close()
