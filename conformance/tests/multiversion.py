"""A validator that keeps every version of each key, and orders no blind writes. It uses nothing of eovkit.

A transaction waits only for the earlier writers of what it reads. So writes land in any order, across blocks,
and each reader picks the newest version before its own position. It logs its outcomes, and can be given one bug.
"""

from random import Random

NAMESPACES, KEYS = ("aa", "bb"), "abcde"
END = 2**64


def covers(scan, name):
    return name[0] == scan["namespace"] and scan["start"] <= name[1] < scan["end"]


def name_of(keyed):
    return keyed["namespace"], keyed["key"]


def keyed(name, **fields):
    return {"namespace": name[0], "key": name[1], **fields}


class Validator:
    def __init__(self, state, height, seed=0, bug=None):
        self.random, self.bug, self.height, self.synced = Random(seed), bug, height, height
        self.versions = {name_of(row): {tuple(row["version"]): row["value"]} for row in state}
        """For each key, its values by position, in the order in which they landed."""
        self.blocks, self.codes = {}, {}
        self.log = [{"event": "peer.start", "height": height, "state": state}]

    def state_before(self, position):
        state = {}
        for name, values in self.versions.items():
            if earlier := [at for at in values if at < position]:
                at = earlier[-1] if self.bug == "last-to-land-wins" else max(earlier)
                if values[at] is not None:
                    state[name] = at, values[at]
        return state

    def deliver(self, number, transactions):
        self.blocks[number] = transactions
        self.log.append({"event": "peer.block", "block": number, "transactions": transactions})

    def transactions(self):
        return {(number, slot): tx for number, block in self.blocks.items() for slot, tx in enumerate(block)}

    def work(self):
        """Decides one transaction that waits for nobody."""
        undecided = {at: tx for at, tx in self.transactions().items() if at not in self.codes}

        def waits(at, tx):
            written = [name_of(put) for other, it in undecided.items() if other < at for put in it["writes"]]
            scanned = any(covers(scan, name) for scan in tx["ranges"] for name in written)
            return any(name_of(get) in written for get in tx["reads"]) or (scanned and self.bug != "hasty-ranges")

        if ready := [at for at, tx in undecided.items() if self.bug == "hasty-reads" or not waits(at, tx)]:
            at = self.random.choice(ready)
            self.codes[at] = self.judge(at, undecided[at])
            if self.codes[at] == "VALID" or self.bug == "invalid-writes":
                for put in undecided[at]["writes"]:
                    self.versions.setdefault(name_of(put), {})[at] = put["value"]

    def judge(self, at, tx):
        if any(other < at and it["id"] == tx["id"] for other, it in self.transactions().items()):
            return "DUPLICATE_TXID" if self.bug != "forgotten-ids" else "VALID"
        state = self.state_before((END, 0) if self.bug == "sees-later-writes" else at)
        versions = {name: version for name, (version, _) in state.items()}
        if any(versions.get(name_of(get)) != get["version"] for get in tx["reads"]):
            return "MVCC_READ_CONFLICT"
        for scan in tx["ranges"]:
            found = {name[1]: version for name, version in versions.items() if covers(scan, name)}
            if found != {one["key"]: one["version"] for one in scan["results"]}:
                return "MVCC_READ_CONFLICT" if self.bug == "one-code" else "PHANTOM_READ_CONFLICT"
        return "VALID"

    def commit(self):
        """Commits all the blocks that are decided, as one batch."""
        first, codes = self.height, []
        while (block := self.blocks.get(self.height)) and all(
            (self.height, slot) in self.codes for slot in range(len(block))
        ):
            codes.append([self.codes[self.height, slot] for slot in range(len(block))])
            self.height += 1
        if not codes:
            return
        writes = [
            keyed(name, value=value, version=(at[0], 0) if self.bug == "no-index" else at)
            for name, values in self.versions.items()
            for at, value in values.items()
            if first <= at[0] < self.height and (value or self.bug != "lost-deletes")
        ]
        if self.bug == "last-to-land-wins" or self.random.random() < 0.5:
            state = self.state_before((self.height, 0))
            names = dict.fromkeys(map(name_of, writes))
            writes = [keyed(n, version=state[n][0], value=state[n][1]) if n in state else keyed(n) for n in names]
        synced = self.random.random() < 0.5
        self.synced = self.height if synced and self.bug != "false-sync" else self.synced
        codes = codes if len(codes) > 1 else codes[0]
        self.log.append(
            {"event": "peer.commit", "block": first, "codes": codes, "writes": writes, "synced": synced}
        )

    def restart(self):
        self.height = self.random.randint(self.synced, self.height)
        self.codes = {at: code for at, code in self.codes.items() if at[0] < self.height}
        if self.bug != "undoes-nothing":
            for name, values in self.versions.items():
                self.versions[name] = {at: value for at, value in values.items() if at[0] < self.height}
        state = self.state_before((END, 0)).items()
        rows = [keyed(name, version=version, value=value) for name, (version, value) in state]
        self.log.append({"event": "peer.start", "height": self.height, "state": rows})

    def query(self):
        height = self.random.randint(self.synced, self.height)
        seen = {"dirty-queries": END, "old-queries": self.synced - 1}.get(self.bug, height)
        state = self.state_before((seen, 0))
        later = self.state_before((self.height, 0)) if self.bug == "torn-queries" else state
        gets = [keyed(("aa", key), value=state.get(("aa", key), (None, None))[1]) for key in KEYS]
        results = [{"key": key, "version": at} for (space, key), (at, _) in sorted(later.items()) if space == "bb"]
        ranges = [{"namespace": "bb", "results": results}]
        self.log.append({"event": "peer.query", "min_height": self.synced, "reads": gets, "ranges": ranges})

    def run(self, blocks):
        coming, end = list(blocks.items()), max(blocks) + 1
        while self.height < end:
            if coming and self.random.random() < 0.3:
                self.deliver(*coming.pop(0))
            self.random.choices([self.work, self.commit, self.query, self.restart], [30, 4, 3, 1])[0]()
        return self.log


def workload(seed, first=1, length=12):
    """A starting state, and blocks whose endorsers lag. Half of the transactions write blindly."""
    random, names = Random(seed), [(namespace, key) for namespace in NAMESPACES for key in KEYS]
    state = [keyed(name, value="old", version=(first - 1, 0)) for name in random.sample(names, 5)]
    endorser = Validator(state, first)
    for number in range(first, first + length):
        block = []
        for slot in range(random.randint(1, 5)):
            seen = endorser.state_before((max(first, number - random.randrange(2)), 0))
            tx = {"id": f"t{number}.{slot}", "reads": [], "ranges": []}
            if number > first and random.random() < 0.05:
                tx["id"] = f"t{first}.0"
            tx["writes"] = [
                keyed(name, value=random.choice([None, *[f"v{number}.{slot}"] * 3]))
                for name in random.sample(names, 2)
            ]
            if random.random() < 0.35:
                tx["reads"] = [keyed(n, version=seen.get(n, [None])[0]) for n in random.sample(names, 2)]
            if random.random() < 0.25:
                scan = {"namespace": random.choice(NAMESPACES), "start": "b", "end": "e"}
                results = [{"key": name[1], "version": at} for name, (at, _) in seen.items() if covers(scan, name)]
                tx["ranges"] = [scan | {"results": results}]
            block.append(tx)
        endorser.deliver(number, block)
        for _ in block:
            endorser.work()
    return state, endorser.blocks
