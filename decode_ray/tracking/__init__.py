"""MLflow runs, the registry and the served model."""

from decode_ray.config.environment import own_environment

with own_environment():  # MLflow decides as it is imported whether to send telemetry
    import mlflow  # noqa: F401
