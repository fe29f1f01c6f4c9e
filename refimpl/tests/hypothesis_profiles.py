from hypothesis import settings

# The same examples on every run. `--hypothesis-profile=full` tries many more.
settings.register_profile("quick", max_examples=150, derandomize=True, deadline=None, database=None)
settings.register_profile("full", settings.get_profile("quick"), max_examples=3000)
settings.load_profile("quick")
