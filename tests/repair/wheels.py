"""Tiny real wheels, and an index on the loopback interface that serves them."""

import base64
import hashlib
import http.server
import json
import re
import textwrap
import threading
import zipfile
from pathlib import Path
from urllib.parse import quote, unquote

_JSON = "application/vnd.pypi.simple.v1+json"


def build_wheel(folder, name, version, source="", *, files=None, requires=(), script=None, python=None):
    """`source` is the package's __init__.py, unless `files` gives all by path. `script` is "name = module:main"."""
    module = re.sub(r"[-.]", "_", name)
    metadata = f"{module}-{version}.dist-info"
    files = {f"{module}/__init__.py": source} if files is None else files
    contents = {
        path: text if isinstance(text, bytes) else textwrap.dedent(text).encode() for path, text in files.items()
    }
    fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    fields += [f"Requires-Python: {python}"] if python else []
    fields += [f"Requires-Dist: {requirement}" for requirement in requires]
    contents[f"{metadata}/METADATA"] = "\n".join([*fields, ""]).encode()
    contents[f"{metadata}/WHEEL"] = b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    if script:
        contents[f"{metadata}/entry_points.txt"] = f"[console_scripts]\n{script}\n".encode()
    record = [f"{path},sha256={_digest(content)},{len(content)}" for path, content in contents.items()]
    contents[f"{metadata}/RECORD"] = "\n".join([*record, f"{metadata}/RECORD,,", ""]).encode()
    wheel = Path(folder, f"{module}-{version}-py3-none-any.whl")
    wheel.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, content in contents.items():
            archive.writestr(path, content)
    return wheel


def _digest(content):
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")


def _project_of(file):
    return file.name.partition("-")[0].replace("_", "-").lower()


class Index:
    """Serves the files in a folder: as JSON with upload times (PEP 691) or, without `has_dates`, as HTML (PEP 503)."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.has_dates = True
        self.requests = []  # Every path that was asked for
        self.intercept = lambda request: False  # Gets each request's handler first, and returns whether it answered
        self._dates = {}
        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Request)
        self._server.index = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/simple"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def add(self, name, version, source="", *, date="2020-01-01", **options):
        """Builds and publishes a wheel. The options are those of `build_wheel`."""
        wheel = build_wheel(self.folder, name, version, source, **options)
        self._dates[wheel.name] = date
        return wheel

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def page(self, project):
        """Its type and its content, or None."""
        files = [self._entry(file) for file in sorted(self.folder.iterdir()) if _project_of(file) == project]
        if not files:
            return None
        if self.has_dates:
            return _JSON, json.dumps({"meta": {"api-version": "1.1"}, "name": project, "files": files}).encode()
        links = (f'<a href="{file["url"]}#sha256={file["hashes"]["sha256"]}">{file["filename"]}</a>' for file in files)
        return "text/html", f"<!DOCTYPE html><html><body>{''.join(links)}</body></html>".encode()

    def _entry(self, file):
        content = file.read_bytes()
        return {
            "filename": file.name,
            "url": f"/files/{quote(file.name)}",
            "hashes": {"sha256": hashlib.sha256(content).hexdigest()},
            "size": len(content),
            "upload-time": f"{self._dates.get(file.name, '2020-01-01')}T12:00:00Z",
        }


class _Request(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        index = self.server.index
        index.requests.append(self.path)
        if index.intercept(self):
            return
        kind, _, name = unquote(self.path).strip("/").partition("/")
        if kind == "simple" and (page := index.page(name)):
            self.answer(*page)
        elif kind == "files" and (index.folder / name).is_file():
            self.answer("application/octet-stream", (index.folder / name).read_bytes())
        else:
            self.send_error(404)

    do_HEAD = do_GET

    def answer(self, kind, content, *, length=None):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(length or len(content)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    def log_message(self, *_):
        pass
