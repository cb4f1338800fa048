"""The names in a run directory."""

BEST_DIRECTORY, LAST_DIRECTORY = "best", "last"
METRICS_FILENAME = "metrics.jsonl"
