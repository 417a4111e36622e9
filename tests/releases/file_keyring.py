"""A stand-in for the system keyring: `keyring/passwords.json` in the home folder."""

import json
from pathlib import Path

from keyring.backend import KeyringBackend


class Keyring(KeyringBackend):
    priority = 1

    def get_password(self, service, username):
        return json.loads(_path().read_text()).get(service, {}).get(username)

    def set_password(self, service, username, password):
        _path().parent.mkdir()
        _path().write_text(json.dumps({service: {username: password}}))


def _path():
    return Path.home() / "keyring/passwords.json"
