"""Variants as a user writes them, which tests name as own_variants:NAME."""

from eovkit.api import Cutter, Entry, InputError, Pipeline, Rules, SerialValidator, Variant


class Increments(Rules):
    def updates_of(self, transaction, position, view):
        updates = super().updates_of(transaction, position, view)
        for key, entry in updates.items():
            if key.namespace == "kv" and entry.value.startswith(b"+"):
                total = int(view.current(key).value or 0) + int(entry.value)  # "+x" raises
                updates[key] = Entry(position, b"%d" % total, entry.policy)
        return updates


class ByKey(Cutter):
    """Drops whatever writes the key `dropped`."""

    def arrange(self, transactions):
        names = {one.tx_id: sorted(key.name for key in one.writes) for one in transactions}
        if [b"poison"] in names.values():
            raise ValueError("a poisoned batch")
        kept = [one for one in transactions if names[one.tx_id] != [b"dropped"]]
        return sorted(kept, key=lambda one: names[one.tx_id])


class NoReadChecks(Rules):
    def check_reads(self, transaction, view):
        return None


class FaultyPolicies(Rules):
    """The reader of a ledger turns an InputError of its own into a finding."""

    def is_met(self, policy, signers, config, reasons):
        raise InputError("no policy today")


class FaultyUpdates(Rules):
    def updates_of(self, transaction, position, view):
        raise SystemExit(0)


class Forgetful(Rules):
    def updates_of(self, transaction, position, view):
        super().updates_of(transaction, position, view)


class Unchanged(Rules):
    def check_reads(self, *arguments):
        return super().check_reads(*arguments)


class OwnJudge(Rules):
    def judge(self, *arguments):
        return super().judge(*arguments)


class OwnSerial(SerialValidator):
    def first_use(self, tx_id):
        return None


class FaultyPipeline(Pipeline):
    def has_room(self):
        return 1 // 0


increments = Variant(rules=Increments, cutter=ByKey)
no_read_checks = Variant(rules=NoReadChecks)
faulty_policies = Variant(rules=FaultyPolicies)
faulty_updates = Variant(rules=FaultyUpdates)
forgetful = Variant(rules=Forgetful)
unchanged = Variant(rules=Unchanged)
own_judge = Variant(rules=OwnJudge)
own_serial = Variant(serial=OwnSerial)
faulty_pipeline = Variant(pipeline=FaultyPipeline)
