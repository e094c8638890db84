"""What the scenarios' ranks do, as far as their verdicts need to know."""

REPEATS = 5

# A call's element count tells which rows are an operation's.
COUNTS = {"all_reduce": 1024, "broadcast": 1025, "all_to_all": 1026, "graph": 1027}
PROFILED_COUNT = 1028
PROFILE_NAME = "profile.json"

CULPRIT = 1
HANG_S = 4
