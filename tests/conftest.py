import os
import signal

for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):  # the tests run in parallel, a core each
    os.environ.setdefault(name, "1")

# A shell starts a background job with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)

from hypothesis import settings  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
