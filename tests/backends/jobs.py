"""A job for a child process, which must be able to import it quickly."""

import threading


def endless(send):
    send("started")
    threading.Event().wait()
