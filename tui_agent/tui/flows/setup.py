"""Choosing a model, from whatever this computer already has."""

import asyncio
from urllib.parse import urlsplit

from tui_agent.config import keys
from tui_agent.config.load import save_settings
from tui_agent.core.errors import AgentError
from tui_agent.models.discovery import Offer, discover, models_of, name_at, offer_for
from tui_agent.reports.labels import model_label
from tui_agent.tui.flows.host import Host
from tui_agent.tui.screens.dialog import Dialog, Form, Picker
from tui_agent.tui.widgets.document import Plain

_OTHER_WAYS = [
    ("Paste a key", "for a hosted provider", "key"),
    ("Enter a URL", "any OpenAI-compatible server", "url"),
    ("Run a model on this computer", "no key; asks before it downloads", "local"),
]
_DEMO = ("Take the tour", "a scripted demo in a temporary folder", "demo")


async def choose_model(app: Host, name: str) -> None:
    """Switch to the model `name` for now, or to one that the user picks, which also becomes the default."""
    if name:
        await app.agent.use_model(name)
        app.tell(f"Using {model_label(name)}.")
    elif picked := await _pick(app):
        await app.agent.use_model(picked)
        await asyncio.to_thread(save_settings, model=picked, base_url=None)
        app.tell(f"Using {model_label(picked)}. It is now your default.")


async def _pick(app: Host) -> str:
    found = await discover(app.agent.project.config)
    items: list[tuple[str, str, Offer | str]] = [(offer.title, offer.detail, offer) for offer in found]
    items += _OTHER_WAYS
    if current := app.agent.model:
        title, intro = "Switch model", Plain(f"Now: {current.name}. Choose where the next one comes from.", "muted")
    else:
        title = "Set up a model"
        intro = Plain("tui-agent works with any OpenAI-compatible model. Where should yours come from?")
        items.append(_DEMO)
    while picked := await app.dialog(Picker(title, items, [intro])):
        match picked:
            case "demo":
                app.leave(for_demo=True)
                return ""
            case "local":
                return "local"
            case way:
                offer = way if isinstance(way, Offer) else await (_ask_provider if way == "key" else _ask_url)(app)
                if offer and (name := await _pick_model(app, offer)):
                    return name
    return ""


async def _ask_provider(app: Host) -> Offer | None:
    """The user says whose key it is, so that no key is ever tried on the wrong server."""
    rows = {name: row for name, row in app.agent.project.config.providers.items() if not row.ports}
    items = [(row.title, urlsplit(row.base_url).hostname or "", name) for name, row in rows.items()]
    if not (picked := await app.dialog(Picker("Whose key is it?", items))):
        return None
    row = rows[picked]
    offer = Offer(row.title, "", picked, row.base_url) if row.base_url else await _ask_url(app)
    return offer if offer and await _ask_key(app, offer) else None


async def _ask_url(app: Host) -> Offer | None:
    def check(text: str) -> str:
        return "" if offer_for(text) else "That is not a server's address."

    example = [Plain("For example http://localhost:8000/v1", "muted")]
    text = await app.dialog(Form("The server's URL", example, check=check))
    return offer_for(text) if text else None


async def _ask_key(app: Host, offer: Offer) -> bool:
    about = [Plain(f"It will go only to {offer.base_url}", "muted")]
    if not (key := await app.dialog(Form(f"Your key for {offer.title}", about, secret=True))):
        return False
    try:
        app.tell(f"The key is saved in {await asyncio.to_thread(keys.save_key, offer.base_url, key)}.")
    except AgentError as error:
        app.tell(str(error), "error")
        return False
    return True


async def _pick_model(app: Host, offer: Offer) -> str:
    names: list[str] = []
    while True:
        try:
            names = await models_of(app.agent.project.config, offer)
            break
        except AgentError as error:
            choices = {"k": "enter a key", "t": "type a model's name", "r": "retry", "escape": "back"}
            key = await app.dialog(Dialog(f"{offer.title} listed no models", [Plain(str(error))], choices, "warning"))
        if key == "t":
            break
        if key is None or (key == "k" and not await _ask_key(app, offer)):
            return ""
    items = [(name.removeprefix(f"{offer.provider}/").partition("@http")[0], "", name) for name in names]
    picked = await app.dialog(
        Picker(f"Models of {offer.title}", items, other=lambda typed: name_at(app.agent.project.config, offer, typed))
    )
    return picked or ""
