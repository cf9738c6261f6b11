"""A real Mosquitto on free loopback ports, with a password, and with TLS on the second port."""

import getpass
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from urllib.parse import quote

import paho.mqtt.client as paho
import pytest
import trustme

USER = "the-user"
PASSWORD = "s3cret/@:word"
LOGIN = f"{USER}:{quote(PASSWORD, safe='')}@"
LARGEST_PACKET = 100_000
PATIENCE = 60


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


class Mosquitto:
    def __init__(self, folder, certified):
        self._program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
        if not self._program:
            (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Mosquitto: apt-get install mosquitto")
        with socket.create_server(("127.0.0.1", 0)) as plain, socket.create_server(("127.0.0.1", 0)) as tls:
            self.port, self.tls_port = plain.getsockname()[1], tls.getsockname()[1]
        self.url = f"mqtt://{LOGIN}127.0.0.1:{self.port}"
        self.tls_url = f"mqtts://{LOGIN}127.0.0.1:{self.tls_port}"
        self.ca = folder / "ca.pem"
        self._folder = folder
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca)
        authority.issue_cert(certified).private_key_and_cert_chain_pem.write_to_path(folder / "broker.pem")
        subprocess.run(["mosquitto_passwd", "-b", "-c", folder / "passwords", USER, PASSWORD], check=True)
        settings = [
            f"user {getpass.getuser()}",
            f"password_file {folder}/passwords",
            "persistence true",  # So that a watcher misses nothing around a restart.
            f"persistence_location {folder}/",
            f"max_packet_size {LARGEST_PACKET}",
            f"listener {self.port} 127.0.0.1",
            f"listener {self.tls_port} 127.0.0.1",
            f"certfile {folder}/broker.pem",
            f"keyfile {folder}/broker.pem",
        ]
        (folder / "mosquitto.conf").write_text("\n".join(settings) + "\n")

    def start(self):
        log = self._folder / "mosquitto.log"
        with log.open("w") as output:
            command = [self._program, "-c", self._folder / "mosquitto.conf"]
            self.process = subprocess.Popen(command, stdout=output, stderr=output)
        eventually(lambda: " running" in log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, log.read_text()

    def stop(self):
        self.process.terminate()
        self.process.wait()

    @contextmanager
    def watch(self):
        """A list that gathers the messages of all topics, through a client that is not ours."""
        messages, subscribed = [], []
        client = paho.Client(paho.CallbackAPIVersion.VERSION2, "watcher", clean_session=False)
        client.username_pw_set(USER, PASSWORD)
        client.reconnect_delay_set(0.1, 0.1)
        client.on_message = lambda _client, _data, message: messages.append(message)
        client.on_subscribe = lambda *_: subscribed.append(True)
        client.connect("127.0.0.1", self.port)
        client.subscribe("#", qos=1)
        client.loop_start()
        try:
            eventually(lambda: subscribed)
            yield messages
        finally:
            client.disconnect()
            client.loop_stop()


@contextmanager
def running_mosquitto(folder, certified="127.0.0.1"):
    broker = Mosquitto(folder, certified)
    broker.start()
    try:
        yield broker
    finally:
        broker.process.kill()
        broker.process.wait()
