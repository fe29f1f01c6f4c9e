"""What tests a validator from outside: forged ledgers and a history checker."""
