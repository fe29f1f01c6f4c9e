"""spec/validation: the rules that give a transaction its code, and the serial validator."""
