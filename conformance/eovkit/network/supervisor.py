"""Runs child processes, and a network's nodes as such, and reads their metrics."""

import fcntl
import os
import select
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import urllib3
from prometheus_client import ProcessCollector
from prometheus_client.parser import text_string_to_metric_families

from eovkit.drivers.user_code import load_store
from eovkit.drivers.variant_run import VariantRun
from eovkit.ledger.codes import Code
from eovkit.ledger.errors import InputError, ToolError
from eovkit.ledger.state import LIFECYCLE
from eovkit.network.fabric_files import fabric_files
from eovkit.network.layout import PLAN_FILE, Layout, load_plan, require_free, write_private
from eovkit.network.plan import LISTENERS, Plan
from eovkit.network.relocation import relocate
from eovkit.node.rpc import Refusal
from eovkit.node.rpc.client import Client, load_connection
from eovkit.node.settings import NodeSettings, OrdererSettings, PeerSettings, load_settings
from eovkit.storage.files import require_same_code

_START_SECONDS = 120
_LAST_LINES = 5


class Supervisor:
    """Each child ends when its standard input closes, and so with this process, even if this is killed.

    A program that does not watch its input must be `tethered`.
    """

    def __init__(self) -> None:
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self._logs: dict[str, Path] = {}

    def spawn(
        self,
        name: str,
        command: Sequence[str],
        log: Path,
        folder: Path | None = None,
        pipe_output: bool = False,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self._logs[name] = log
        with log.open("ab") as file:
            output = subprocess.PIPE if pipe_output else file
            self.processes[name] = subprocess.Popen(
                command,
                cwd=folder,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=file,
                start_new_session=True,
            )

    def wait(self, failure: str, obstacle: Callable[[], str], deadline: float) -> None:
        """Until `obstacle` names none. It fails at once if a child stops."""
        while True:
            problem = obstacle()
            self.require_running()
            if not problem:
                return
            if time.monotonic() > deadline:
                raise ToolError(f"{failure}: {problem}")
            time.sleep(0.1)

    def wait_until(self, what: str, holds: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _START_SECONDS
        self.wait(f"waited {_START_SECONDS} s in vain", lambda: "" if holds() else f"until {what}", deadline)

    def last_words(self, name: str) -> str:
        log = self._logs[name]
        with log.open("rb") as file:
            file.seek(max(log.stat().st_size - 4000, 0))
            return "\n  ".join([f"{log} ends:", *file.read().decode(errors="replace").splitlines()[-_LAST_LINES:]])

    def require_running(self) -> None:
        for name, process in self.processes.items():
            if process.poll() is not None:
                raise ToolError(f"{name} has stopped. {self.last_words(name)}")

    def kill(self, name: str) -> None:
        with self.processes.pop(name) as process:
            process.kill()

    def close(self) -> None:
        for name in list(self.processes):
            self.kill(name)


def tethered(command: Sequence[str]) -> list[str]:
    """The same command beside a watcher, which kills its process group once standard input closes."""
    return ["sh", "-c", 'exec 3<&0; (read -r _ <&3; kill -KILL 0) & exec "$@" 3<&- </dev/null', "sh", *command]


class Member(NamedTuple):
    config: Path
    settings: NodeSettings

    @property
    def log(self) -> Path:
        return self.config.with_name("output.log")

    @property
    def is_serving_peer(self) -> bool:
        settings = self.settings
        return isinstance(settings, PeerSettings) and not (settings.sparse and settings.sparse.from_snapshot)


class Network(Supervisor):
    def __init__(self, folder: Path, plan: Plan | None = None) -> None:
        """Make the network in an empty folder, or open the one that is there."""
        super().__init__()
        if not (folder / PLAN_FILE).exists():
            if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
                raise InputError(f"{folder}: is not empty, and holds no network")
            Layout(plan or Plan(), folder).write()
        self.folder, self.plan = folder, load_plan(folder)
        if plan and plan != self.plan:
            raise InputError(
                f"{folder}: holds a network with other options. Give none to start it again, or name a new folder."
            )
        self._lock = (folder / PLAN_FILE).open("rb")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{folder}: this network is running already") from None
        self.news = relocate(folder)
        """What was changed because the folder has been moved or copied, if it has."""
        self.module_folders: Sequence[str] = ()
        """The nodes' PYTHONPATH, if not this process's."""
        self.members: dict[str, Member] = {}
        for member in self._read_members():
            if (first := self.members.setdefault(member.settings.name, member)) is not member:
                raise InputError(f"{member.config}: has the same name as {first.config}")
        served = {one.settings.identity.msp_id for one in self.members.values() if one.is_serving_peer}
        if lacking := [f"peer of {msp_id}" for msp_id in self.plan.msp_ids if msp_id not in served]:
            raise InputError(f"{folder}: holds no {lacking[0]}")
        if not self._orderers():
            raise InputError(f"{folder}: holds no orderer")

    def write_fabric_files(self) -> None:
        write_private(fabric_files(self.folder, self.plan, [one.settings for one in self.members.values()]))

    def _orderers(self) -> list[NodeSettings]:
        return [one.settings for one in self.members.values() if isinstance(one.settings, OrdererSettings)]

    def _read_members(self) -> Iterator[Member]:
        yield from (
            Member(path, load_settings(path, OrdererSettings))
            for path in sorted(self.folder.glob("*/*/orderer.toml"))
        )
        yield from (
            Member(path, load_settings(path, PeerSettings)) for path in sorted(self.folder.glob("*/*/peer.toml"))
        )

    def start(self, *names: str) -> None:
        """Returns once they listen."""
        search = {"PYTHONPATH": os.pathsep.join(self.module_folders)} if self.module_folders else {}
        for name in names:
            config, log = self.members[name].config, self.members[name].log
            # With -P, a file in the current folder cannot stand in for a standard module.
            command = [sys.executable, "-P", "-m", "eovkit.cli", config.stem, "--until-eof", str(config)]
            self.spawn(name, command, log, pipe_output=True, environment=os.environ | search)
        for name in names:
            output = self.processes[name].stdout
            if not (output and select.select([output], [], [], _START_SECONDS)[0] and output.readline()):
                raise ToolError(f"{name} did not start. {self.last_words(name)}")

    def close(self) -> None:
        super().close()
        self._lock.close()

    def client(
        self, peer: str, user: str = "connection", channel: str | None = None, seconds: float = 30
    ) -> Client:
        """A client of that peer, from its own organisation. The other `user` is "admin"."""
        settings = self.members[peer].settings
        path = self.members[peer].config.parents[1] / f"{user}.json"
        return Client(load_connection(path, endpoint=settings.listen, channel=channel), seconds)

    def check_users_code(self) -> list[str]:
        """Loads what the nodes will, so that none starts in vain. Returns what to say of their variants."""
        runs: dict[str, tuple[VariantRun, set[str]]] = {}
        for config, settings in self.members.values():
            try:
                if settings.variant not in runs:
                    runs[settings.variant] = VariantRun(settings.variant), set()
                run, engines = runs[settings.variant]
                if isinstance(settings, PeerSettings):
                    run.require_live(settings.engine)
                    engines.add(settings.engine)
                    if settings.store:
                        load_store(settings.store)
            except InputError as error:
                raise InputError(f"{config}: {error}") from None
            require_same_code(settings.data, run.name, run.digest or "")
        return [
            f"The nodes run the variant {run.name}, and not Fabric's protocol."
            + "".join(f" No peer's engine runs its `{part}`." for part in sorted(run.idle_classes(engines)))
            for run, engines in runs.values()
            if run.name
        ]

    def up(self) -> None:
        """Start every node, and return once each peer can run every contract and each channel has a leader."""
        self.check_users_code()
        for name, member in self.members.items():
            for address in filter(None, (getattr(member.settings, one) for one in LISTENERS)):
                require_free(name, address)
        self.write_fabric_files()
        self.start(*self.members)
        peers = [name for name, member in self.members.items() if member.is_serving_peer]
        deadline = time.monotonic() + _START_SECONDS
        self.wait("the orderers did not get ready", self._lack_of_leaders, deadline)
        for channel in self.plan.channels:
            for peer in peers:
                defining = partial(self._define_contracts, peer, channel, act=peer == peers[0])
                self.wait(f"{peer} did not get ready on {channel}", defining, deadline)

    def _lack_of_leaders(self) -> str:
        """Only their metrics tell."""
        if not all(one.metrics_listen for one in self._orderers()):
            return ""
        try:
            leaders = sum(readings(one)["eovkit_is_leader"] for one in self._orderers())
        except ToolError as error:
            return str(error)
        return "a channel has no leader. Their output.log says why" * (leaders < len(self.plan.channels))

    def _define_contracts(self, peer: str, channel: str, act: bool) -> str:
        """What still stands in the way, if anything does."""
        with closing(self.client(peer, "admin", channel, seconds=15)) as admin:
            try:
                undefined = [
                    name
                    for name in self.plan.contract_names
                    if admin.evaluate(LIFECYCLE, "sequence", name) == b"0"
                ]
                if not act:
                    return undefined[0] + " is not defined" if undefined else ""
                definitions = [
                    admin.endorse(LIFECYCLE, "define", name, self.plan.policy_of(name)) for name in undefined
                ]
                for definition in definitions:
                    admin.submit(definition)
                codes = {admin.status(definition.tx_id).code for definition in definitions} - {Code.VALID}
                return f"a definition is {min(codes).name}" if codes else ""
            except Refusal as refusal:
                return str(refusal)


def readings(node: NodeSettings) -> defaultdict[str, float]:
    """By name, or by name and phase as in "eovkit_phase_seconds_sum validate". Other labels are added up."""
    try:
        text = urllib3.request("GET", f"http://{node.metrics_listen}/metrics", retries=False, timeout=10).data
    except urllib3.exceptions.HTTPError as error:
        raise ToolError(f"cannot read the metrics of {node.name}: {error}") from None
    totals = defaultdict[str, float](float)
    for family in text_string_to_metric_families(text.decode()):
        for sample in family.samples:
            totals[f"{sample.name} {sample.labels.get('phase', '')}".strip()] += sample.value
    return totals


def processor_seconds(pid: int) -> float:
    for family in ProcessCollector(pid=lambda: pid, registry=None).collect():
        if family.name == "process_cpu_seconds":
            return family.samples[0].value
    raise ToolError("a process's processor time is known only on Linux")
