"""A user's contract, which uses all of the stub."""

import asyncio
import json
import os
import time
from contextlib import suppress
from pathlib import Path
from uuid import uuid4


def fill(stub, count: int):
    for number in range(count):
        stub.put(f"n{number:03}", "v")


def first(stub, start, end):
    stub.put("seen", next(stub.range(start, end))[0])


def count(stub, start, end):
    stub.put("seen", str(total := sum(1 for _ in stub.range(start, end))))
    return total


def put(stub, key, value=""):
    stub.put(key, value)


def put_each(stub, *keys):
    for key in keys:
        stub.put(key, "v")


def own(stub, owner, thing):
    stub.put(stub.composite_key("owns", owner, thing), "yes")


def owned(stub, owner):
    return json.dumps([stub.split_key(key)[2] for key, _ in stub.by_partial_key("owns", owner)])


def pages(stub, size: int, kind=""):
    """Each page's keys."""
    found, bookmark = [], ""
    while bookmark or not found:
        pairs, bookmark = (
            stub.page_by_partial_key(size, kind, bookmark=bookmark) if kind else stub.page(size, bookmark=bookmark)
        )
        found.append([stub.split_key(key)[-1] if kind else key for key, _ in pairs])
    return json.dumps(found)


def page_and_put(stub):
    stub.page(1)
    stub.put("paged", "1")


def ignore_failure(stub, contract, *arguments):
    with suppress(Exception):
        stub.call(contract, *arguments)
    stub.put("ignored", "1")


def guard(stub, key, policy):
    stub.put(key, "guarded")
    stub.set_policy(key, policy)


def is_guarded(stub, key):
    return str(stub.get_policy(key) is not None)


def past(stub, key):
    return json.dumps([[one.tx_id, one.value and one.value.decode()] for one in stub.history(key)])


def relay(stub, contract, function, *arguments):
    stub.put("relayed", function)
    return stub.call(contract, function, *arguments)


def whoami(stub):
    return f"{stub.msp_id} {stub.channel} {stub.transient.get('secret', b'').decode()}"


def dice(stub):
    stub.put("dice", str(os.getpid()))


def broken(stub):
    return 1 / 0


def sleep(stub, seconds: int):
    time.sleep(seconds)


def shout(stub, count: int):
    print("!" * count)


def copy_when_told(stub, key, folder):
    Path(folder, "begun").touch()
    while not Path(folder, "go").exists():
        time.sleep(0.01)
    try:
        return stub.get(key)
    except BaseException:
        return "swallowed"


def parse_secret(stub):
    return int(stub.transient["secret"])


def note_caller(stub, folder):
    Path(folder, str(os.getpid())).touch()


def disagree(stub, folder):
    note_caller(stub, folder)
    dice(stub)


def dissent(stub, pid: int, how):
    """Only in that process."""
    if os.getpid() == pid:
        return broken(stub) if how == "fail" else "something else"
    return "agreed"


class Speechless(Exception):
    def __str__(self):
        raise KeyboardInterrupt


def throw(stub, kind):
    kinds = (BaseException, KeyboardInterrupt, SystemExit, GeneratorExit, asyncio.CancelledError, Speechless)
    raise {one.__name__: one for one in kinds}[kind]


def spin(stub, how, folder):
    """It leaves a file when it starts, and another when it is stopped."""
    Path(folder, f"began {(run := uuid4())}").touch()
    try:
        while True:
            with suppress(Exception):
                if how == "reading":
                    stub.get("a")
    finally:
        Path(folder, f"ended {run}").touch()
