from tests.support.real_server.fixtures import granite_server, llama_server, ollama_server, real_dir
from tests.support.wire import wire

__all__ = ["granite_server", "llama_server", "ollama_server", "real_dir", "wire"]
