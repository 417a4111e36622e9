"""One model step: a request, its retries and the fallback."""

import asyncio
import random

from tui_agent.core.errors import ModelError, describe
from tui_agent.core.events import Fragment, ModelReply, ModelRequest, RequestFailed, Retry, UserNotice
from tui_agent.core.log.transcript import ModelStep
from tui_agent.core.loop.runtime import Role, Runtime
from tui_agent.core.model import Channel, Model, Reply, Request, Stream, Usage

LONGEST_BACKOFF = 30


class RequestSender:
    """Sends one thread's requests to the model that has `role`."""

    def __init__(self, runtime: Runtime, parent: int, role: Role) -> None:
        self._runtime = runtime
        self._log = runtime.log
        self._parent = parent
        self._role: Role = role

    async def ready(self) -> Model:
        """The model, started, so that its window is known."""
        model = self._runtime.model(self._role)
        stream = self._stream(0)
        try:
            await model.start(stream)
        finally:
            stream("status", "")
        return model

    def fall_back(self, error: ModelError) -> bool:
        """Hand the turn to the fallback model, if this error calls for it and there is one."""
        runtime, failed = self._runtime, self._runtime.model(self._role)
        if error.fault not in ("transient", "unreachable") or runtime.models.get("fallback", failed) is failed:
            return False
        runtime.given_up.add(failed.name)
        text = f"{runtime.models['fallback'].name} takes over for this turn. {runtime.redact(str(error))}"
        self._log.append(UserNotice(text, "warning"))
        return True

    async def send(self, request: Request, estimate: int, summarising: str = "") -> ModelStep:
        """Run a model step to its end in the log. One that gives no reply raises."""
        log, parent = self._log, self._parent
        model = self._runtime.model(self._role)
        self._runtime.budget.admit(model)
        number = log.next_step
        log.append(ModelRequest(number, model.name, estimate, model.window, summarising, parent=parent))
        step = log.transcript.steps[number]
        assert isinstance(step, ModelStep)
        try:
            reply = await self._attempts(model, self._runtime.attachments.filled(request, model.accepts), number)
        except asyncio.CancelledError:
            log.append(RequestFailed(number, "cancelled", "stopped", step.text, parent=parent))
            raise
        except Exception as error:
            usage = error.usage if isinstance(error, ModelError) else Usage()
            log.append(
                RequestFailed(number, "failed", self._runtime.redact(describe(error)), usage=usage, parent=parent)
            )
            self._spend(usage)
            raise
        calls = () if summarising else tuple(range(log.next_step, log.next_step + len(reply.calls)))
        log.append(ModelReply(number, reply, calls, parent=parent))
        self._spend(reply.usage)
        return step

    def _spend(self, usage: Usage) -> None:
        for warning in self._runtime.budget.spend(usage):
            self._log.append(UserNotice(warning, "warning"))

    async def _attempts(self, model: Model, request: Request, number: int) -> Reply:
        attempt = 0
        while True:
            try:
                return await model.reply(request, self._stream(number))
            except ModelError as error:
                attempt += 1
                if error.fault != "transient" or attempt > self._runtime.max_retries:
                    raise
                backoff = min(2 ** (attempt - 1), LONGEST_BACKOFF) * random.uniform(0.5, 1)
                delay = backoff if error.retry_after is None else error.retry_after
                reason = self._runtime.redact(str(error))
                self._log.append(Retry(number, attempt, delay, reason, error.usage, parent=self._parent))
                self._spend(error.usage)
            self._runtime.budget.require_funds(model)
            await asyncio.sleep(delay)

    def _stream(self, number: int) -> Stream:
        def stream(channel: Channel, text: str) -> None:
            warning = channel == "warning"
            self._log.append(
                UserNotice(text, "warning") if warning else Fragment(number, channel, text, parent=self._parent)
            )

        return stream
