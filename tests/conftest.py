from importlib.util import find_spec

from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# arq and bullmq need different versions of redis-py, so noxfile.py tests each in its own place.
collect_ignore = [f"queues/{name}" for name in ("bullmq", "rq", "arq") if not find_spec(name)]
