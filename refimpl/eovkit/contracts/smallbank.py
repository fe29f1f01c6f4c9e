"""Smallbank (Alomari et al., 2008): each customer has a checking and a savings account.

The contract may be deployed under several names, as several banks.
"""

import json

from eovkit.contracts.stub import ContractError, Stub


def _account(stub: Stub, customer: str) -> dict[str, int]:
    if (stored := stub.get(customer)) is None:
        raise ContractError(f"there is no customer {customer}")
    return dict(json.loads(stored))


def _change(stub: Stub, customer: str, checking: int = 0, savings: int = 0, overdraft: bool = False) -> None:
    account = _account(stub, customer)
    for kind, amount in (("checking", checking), ("savings", savings)):
        account[kind] += amount
        if amount < 0 and account[kind] < 0 and not overdraft:
            raise ContractError(f"{customer} has too little in {kind}")
    stub.put(customer, json.dumps(account))


def _require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise ContractError(otherwise)


def create_account(stub: Stub, customer: str, checking: int, savings: int) -> None:
    _require(stub.get(customer) is None, f"{customer} is a customer already")
    stub.put(customer, json.dumps({"checking": checking, "savings": savings}))


def balance(stub: Stub, customer: str) -> int:
    return sum(_account(stub, customer).values())


def deposit_checking(stub: Stub, customer: str, amount: int) -> None:
    _require(amount >= 0, "the amount is negative")
    _change(stub, customer, checking=amount)


def transact_savings(stub: Stub, customer: str, amount: int) -> None:
    _change(stub, customer, savings=amount)


def write_check(stub: Stub, customer: str, amount: int) -> None:
    """A check for more than both accounts hold costs 1 extra."""
    _require(amount >= 0, "the amount is negative")
    _change(stub, customer, checking=-amount - (amount > balance(stub, customer)), overdraft=True)


def send_payment(stub: Stub, payer: str, payee: str, amount: int, bank: str = "") -> None:
    """`bank` names the payee's contract, if that is another."""
    # A transaction does not see its own writes, so the second change to one account would undo the first.
    _require(amount >= 0 and payer != payee, "the amount is negative, or the payer is the payee")
    _change(stub, payer, checking=-amount)
    if bank:
        stub.call(bank, "deposit_checking", payee, str(amount))
    else:
        _change(stub, payee, checking=amount)


def amalgamate(stub: Stub, source: str, target: str) -> None:
    """Move all that one customer has to another's checking account."""
    _require(source != target, "the source is the target")
    _change(stub, target, checking=balance(stub, source))
    stub.put(source, json.dumps({"checking": 0, "savings": 0}))
