import keyring
import pytest
from keyring.backend import KeyringBackend
from keyring.backends import fail, null

from tui_agent.config.keys import Keys, save_key, saved_key
from tui_agent.core.errors import AgentError

URL, KEY = "http://localhost:1/v1", "sk-0123456789abcdef"


class Memory(KeyringBackend):
    priority = 0

    def __init__(self):
        self.held = {}

    def set_password(self, service, name, password):
        self.held[service, name] = password

    def get_password(self, service, name):
        return self.held.get((service, name))


@pytest.fixture
def use():
    yield keyring.set_keyring
    keyring.set_keyring(fail.Keyring())


@pytest.mark.parametrize("backend", [fail.Keyring, null.Keyring])
def test_without_a_keyring_the_key_goes_to_a_private_file(home, use, backend):
    use(backend())
    path = home / "data/keys.json"
    assert str(path) in save_key(URL, f" {KEY}\n")
    assert (saved_key("HTTP://127.0.0.1:1/".lower()), path.stat().st_mode & 0o777) == (KEY, 0o600)


@pytest.mark.parametrize("other", ["http://localhost:2/v1", "https://localhost:1/v1", "http://localhost:1/other/v1"])
def test_a_saved_key_is_for_its_server_alone(other):
    save_key(URL, KEY)
    assert saved_key(other) == ""


def test_the_keyring_takes_the_key_out_of_the_file(home, use):
    save_key(URL, KEY)
    use(Memory())
    assert "keyring" in save_key(URL, KEY)
    assert saved_key(URL) == KEY and KEY not in (home / "data/keys.json").read_text()


def test_a_locked_keyring_matters_only_to_its_own_keys(use):
    use(Memory())
    save_key(URL, KEY)
    use(fail.Keyring())
    assert Keys().source(URL) and Keys().find("http://localhost:2/v1") is None
    with pytest.raises(AgentError, match="Unlock"):
        saved_key(URL)


def test_a_saved_key_is_redacted_once_fetched():
    save_key(URL, KEY)
    keys = Keys()
    assert KEY not in repr(keys.find(URL)) + keys.redact(f"Bearer {KEY}")


@pytest.mark.parametrize("key", ["", "two words", "sk-…abc"])
def test_what_cannot_be_a_key_is_refused(key):
    with pytest.raises(AgentError, match="Copy it again"):
        save_key(URL, key)
