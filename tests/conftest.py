import os
import tarfile
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from hypothesis import settings

# Two test workers share two cores; idle threads that spin would slow both.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# glibc would hand each large array back to the kernel, and fault the next one in anew.
os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(1 << 30))
os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(1 << 31))
# Some mirrors advise a timeout of decades, which overflows in Hugging Face's HTTP client.
if int(os.environ.get("HF_HUB_ETAG_TIMEOUT", 0)) > 86_400:
    os.environ["HF_HUB_ETAG_TIMEOUT"] = "86400"
_PATHS = [str(Path(__file__).with_name("startup")), os.environ.get("PYTHONPATH")]
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, _PATHS))

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.register_profile("long", settings.get_profile("seeded"), max_examples=1500)
settings.load_profile("seeded")  # for more: pytest --hypothesis-profile=long


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if not item.get_closest_marker("slow"):
            item.add_marker(pytest.mark.quick)
    # Workers take whole files, so the long ones go first and both workers end together.
    slow = Counter(item.path for item in items if item.get_closest_marker("slow"))
    first = sorted(slow, key=slow.get, reverse=True)
    items.sort(key=lambda item: first.index(item.path) if item.path in slow else len(first))


@pytest.fixture(autouse=True)
def private_home(tmp_path, monkeypatch):
    """No test reads or writes the user's caches and logins."""
    for name in ("HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


@pytest.fixture
def rough_fits(monkeypatch):
    """The surrogate's trees and kernel are most of a small audit's time."""
    monkeypatch.setattr("mia.attacks.surrogate.trees._TREES", (30, 30))
    monkeypatch.setattr("mia.attacks.surrogate.gaussian_process._QUICK_FIT", (150, 8))
    monkeypatch.setattr("mia.attacks.regressors.combiner._STEPS", 40)


@pytest.fixture(autouse=True)
def rough_fits_unless_power_is_tested(request):
    if request.path.parent.name != "attacks" and request.path.name != "test_formats.py":
        request.getfixturevalue("rough_fits")


@pytest.fixture(autouse=True)
def undrawn_figures(request, monkeypatch):
    """Drawing them is most of saving a report, and only the report's own tests look at them."""
    if request.path.parent.name != "report":
        monkeypatch.setattr("mia.report.html.embedded", lambda figure: "")


@pytest.fixture
def real_data():
    if "MIA_TEST_DATA" not in os.environ:
        pytest.skip("MIA_TEST_DATA does not name a folder of real data")
    return Path(os.environ["MIA_TEST_DATA"]).resolve()


@pytest.fixture
def imagenette(real_data, tmp_path):
    """Real photos in ImageNet's layout. The tests that use them download pretrained weights."""
    with tarfile.open(real_data / "imagenette_sample.tar") as tar:
        tar.extractall(tmp_path / "data" / "imagenet", filter="data")
    return tmp_path / "data" / "imagenet"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests.append(self.path)
        if server.stalled:
            server.closing.wait(30)
            return
        body = server.files.get(self.path)
        if body is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if server.cut_short else body)

    def log_message(self, *args):
        pass


@pytest.fixture
def server():
    """A loopback web server for the `files` that a test gives it."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as httpd:
        httpd.files, httpd.requests, httpd.closing = {}, [], threading.Event()
        httpd.cut_short = httpd.stalled = False
        httpd.url = f"http://127.0.0.1:{httpd.server_port}"
        threading.Thread(target=httpd.serve_forever, args=[0.02], daemon=True).start()
        yield httpd
        httpd.closing.set()
        httpd.shutdown()
