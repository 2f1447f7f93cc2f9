"""Switches off what the libraries would send to, or ask of, outside addresses."""

import os

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "AWS_EC2_METADATA_DISABLED": "true",  # set it to false to use an EC2 instance's role
}


def stay_quiet() -> None:
    """Call before importing Ray or MLflow, and before opening S3. A variable that the user has set is kept."""
    for name, value in QUIET.items():
        os.environ.setdefault(name, value)
