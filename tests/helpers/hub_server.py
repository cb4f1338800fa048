"""A loopback HTTP server that imitates the Hugging Face Hub's file downloads for one model."""

import hashlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

REPO_ID = "test-owner/tiny-t5"
COMMIT_HASH = "1" * 40


class HubServer(ThreadingHTTPServer):
    def __init__(self, files):
        """Serves `files`, a dict of bytes by filename, as the repository REPO_ID."""
        super().__init__(("127.0.0.1", 0), _HubRequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = files
        self.failure = None  # "truncate", "disconnect", or (status code, X-Error-Code)
        self.request_count = 0


class _HubRequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.request_count += 1
        failure = self.server.failure
        repo_id, _, revision_and_filename = self.path[1:].partition("/resolve/")
        content = self.server.files.get(revision_and_filename.partition("/")[2])
        if failure == "disconnect":
            return
        if isinstance(failure, tuple):
            self._send_headers(failure[0], {"X-Error-Code": failure[1]})
        elif repo_id != REPO_ID:
            self._send_headers(401, {"X-Error-Message": "Invalid username or password."})
        elif content is None:
            self._send_headers(404, {"X-Error-Code": "EntryNotFound"})
        else:
            etag = hashlib.sha256(content).hexdigest()
            self._send_headers(200, {"ETag": f'"{etag}"', "Content-Length": str(len(content))})
            if self.command == "GET":
                self.wfile.write(content[:10] if failure == "truncate" else content)

    do_HEAD = do_GET

    def _send_headers(self, status_code, headers):
        self.send_response(status_code)
        for name, value in {"X-Repo-Commit": COMMIT_HASH, "Content-Length": "0", **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass
