"""Serves a request every 5 ms, and once builds a report instead."""

import time


def build_report():
    total, end = 0, time.monotonic() + 0.7
    while time.monotonic() < end:
        for row in range(10_000):
            total = (total * 31 + row) % 1_000_003


def serve():
    for request in range(200):
        if request == 150:
            build_report()
        time.sleep(0.005)


serve()
