"""The real server, in a thread of the tests' process."""

import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace

from dpcnn.server.listening import listen, make_server


@contextmanager
def serving(predictor, name="topics.dpcnn", port=0, allow_hosts=()):
    with listen("127.0.0.1", port) as listener:
        server = make_server(predictor, name, listener, allow_hosts)
        port = listener.getsockname()[1]
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            wait_until(lambda: server.started)
            yield SimpleNamespace(port=port, address=f"http://127.0.0.1:{port}", state=server.server_state)
        finally:
            server.should_exit = True  # which is all that SIGTERM does
            thread.join(60)
            assert not thread.is_alive()


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
