"""Every setting, with its default. `config.load` reads them from their sources."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from tui_agent.core.events import Mode

OWN_KEY = "TUI_AGENT_API_KEY"
"""The variable that holds a key for any server."""

Api = Literal["chat", "responses"]
Count = Annotated[int, Meta(gt=0)]
Amount = Annotated[float, Meta(gt=0)]
Rate = Annotated[float, Meta(ge=0)]


def _doc(text: str) -> Meta:
    return Meta(description=text)


class _Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class ProviderSettings(_Section, frozen=True):
    """`[providers.NAME]`: a server of the user's own, or changes to a built-in provider."""

    base_url: Annotated[str, _doc("The server's URL, usually ending in `/v1`")] = ""
    api_key_env: Annotated[str, _doc("The environment variable that holds its key")] = ""
    api: Annotated[Api | None, _doc("`chat` or `responses`")] = None


class Price(_Section, frozen=True):
    """`[prices."MODEL"]`: dollars for a million tokens."""

    input: Annotated[Rate, _doc("Input tokens")]
    output: Annotated[Rate, _doc("Output tokens")]
    cached: Annotated[Rate | None, _doc("Cached input tokens; the input price if unset")] = None


class SandboxSettings(_Section, frozen=True):
    """`[sandbox]`: what commands that nobody approved may reach."""

    enabled: Annotated[bool, _doc("Use the sandbox where it works; without it every command asks")] = True
    required: Annotated[bool, _doc("Refuse to start where it does not work")] = False
    read: Annotated[tuple[str, ...], _doc("More paths that it can read")] = ()
    write: Annotated[tuple[str, ...], _doc("More paths that it can write")] = ()
    env: Annotated[tuple[str, ...], _doc("More environment variables that it keeps")] = ()
    network: Annotated[bool, _doc("Let it reach the network")] = False


class HookCommand(_Section, frozen=True):
    """One program that a hook runs."""

    command: Annotated[str, _doc("A shell command, or with `args` a program; it gets JSON on stdin")]
    type: Annotated[Literal["command"], _doc("Always `command`")] = "command"
    timeout: Annotated[Amount, _doc("Seconds that it may take")] = 600
    args: Annotated[tuple[str, ...] | None, _doc("The program's arguments; if set, no shell is used")] = None
    condition: Annotated[str, _doc("A rule that the call must match")] = field(default="", name="if")
    on_failure: Annotated[Literal["block", "continue"] | None, _doc("What its failure does to the call")] = field(
        default=None, name="onFailure"
    )
    shell: Annotated[Literal["bash"], _doc("Always `bash`")] = "bash"
    status_message: Annotated[str, _doc("Ignored")] = field(default="", name="statusMessage")
    unsupported: str = ""
    """What keeps a guard from a hooks.json from running. It then blocks the calls that it would have judged."""


class Hook(_Section, frozen=True):
    """`[[hooks.EVENT]]`: programs to run for the tools that `matcher` names."""

    hooks: Annotated[tuple[HookCommand, ...], _doc("The programs")]
    matcher: Annotated[str, _doc("Tool names, or a regular expression for them; all tools if unset")] = ""


class Settings(_Section, frozen=True):
    """The top level of `config.toml`."""

    version: Annotated[Literal[1], _doc("The format of this file")] = 1

    model: Annotated[str, _doc("`provider/model`, or with `base_url` the name as that server knows it")] = ""
    base_url: Annotated[str, _doc("An OpenAI-compatible server")] = ""
    api: Annotated[Api | None, _doc("`chat` or `responses`, instead of the provider's usual protocol")] = None
    small_model: Annotated[str, _doc("Writes summaries and does delegated exploring")] = ""
    fallback_model: Annotated[str, _doc("Takes over for the turn when retries run out")] = ""
    embedding_model: Annotated[str, _doc("Lets memory retrieval rank by meaning too")] = ""
    temperature: Annotated[Rate | None, _doc("Sent only if set")] = None
    top_p: Annotated[Rate | None, _doc("Sent only if set")] = None
    max_output_tokens: Annotated[Count | None, _doc("The cap on one reply; sent only if set")] = None
    tool_choice: Annotated[Literal["auto", "required", "none"] | None, _doc("Sent only if set")] = None
    reasoning_effort: Annotated[str, _doc("Such as `low` or `high`; sent only if set")] = ""
    connect_timeout: Annotated[Amount, _doc("Seconds to wait for a connection")] = 10
    idle_timeout: Annotated[Amount, _doc("Seconds that a reply may make no progress")] = 300
    max_retries: Annotated[int, Meta(ge=0), _doc("Retries of a request after a passing fault")] = 5

    context_window: Annotated[Count | None, _doc("Tokens; learned from the server if unset")] = None
    stub_results: Annotated[bool, _doc("Replace old tool output with short stubs")] = True
    max_steps: Annotated[Count, _doc("Model requests in one turn")] = 250
    token_budget: Annotated[Count | None, _doc("Tokens in one turn")] = None
    max_cost: Annotated[Amount | None, _doc("Dollars in one turn")] = None
    instructions: Annotated[str, _doc("Added to the system prompt")] = ""

    mode: Annotated[Mode, _doc("`plan`, `ask`, `edits` or `auto`")] = "ask"
    allow: Annotated[tuple[str, ...], _doc("Rules for what runs unasked; all sources add up")] = ()
    deny: Annotated[tuple[str, ...], _doc("Rules for what never runs; all sources add up")] = ()

    theme: Annotated[str, _doc("The app's theme")] = "dark"
    mouse: Annotated[bool, _doc("Off leaves selection and scrolling to the terminal")] = True
    keys: Annotated[dict[str, str], _doc("New keys for the app's actions, by id")] = {}

    providers: dict[str, ProviderSettings] = {}
    prices: dict[str, Price] = {}
    sandbox: SandboxSettings = SandboxSettings()
    hooks: dict[Literal["PreToolUse", "PostToolUse", "Stop"], tuple[Hook, ...]] = {}
