"""A proxy in front of an S3 server on loopback, which counts, delays, throttles and drops requests."""

import http.client
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # which answers "Expect: 100-continue"

    def body(self):
        if "chunked" not in self.headers.get("Transfer-Encoding", ""):
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while not chunks or chunks[-1]:
            chunks.append(self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2])
        return b"".join(chunks)

    def relay(self):
        proxy, body, self.close_connection = self.server, self.body(), True
        path = self.path.partition("?")[0]
        proxy.requests.append((self.command, path))
        fault = proxy.fault(self.command, path)
        if fault == "throttle":
            content = b"<Error><Code>SlowDown</Code><Message>Reduce your request rate.</Message></Error>"
            return self.answer(503, [("Content-Length", str(len(content))), ("Connection", "close")], content)
        if fault == "drop":
            return None
        upstream = http.client.HTTPConnection("127.0.0.1", proxy.upstream)
        headers = {k: v for k, v in self.headers.items() if k.lower() not in ("expect", "transfer-encoding")}
        upstream.request(self.command, self.path, body, headers)
        reply = upstream.getresponse()
        return self.answer(reply.status, reply.getheaders(), reply.read())

    def answer(self, status, headers, content):
        with suppress(ConnectionError):
            self.send_response_only(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay


@contextmanager
def faulty_proxy(upstream):
    """Set its `fault(method, path)`, which may wait, and returns "throttle", "drop" or None."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as proxy:
        proxy.upstream, proxy.requests, proxy.fault = upstream, [], lambda method, path: None
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
