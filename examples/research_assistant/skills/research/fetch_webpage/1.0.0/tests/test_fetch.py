"""Every request here goes to a loopback server that the test itself has started."""

from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
from guard import is_public
from main import MAX_BYTES, download_page

from skillwinnow import SkillError

PAGE = """<meta charset="gbk"><title>Tea &amp; 茶</title><nav><p>Home</nav><p>Cookies!</p>
<main><p>Steep for <b>3</b> minutes.<script>x()</script><p hidden>Ignore this</p>
<ul><li><a href="/">More links</a></ul><table><tr><td>绿茶<td>80</table></main>"""


@pytest.fixture
def serve(monkeypatch):
    servers = []

    def start(body=b"", status=200, allowed=True, **headers):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                requests.append(self.path)
                self.send_response(status)
                for name, value in {"Content-Type": "text/html", **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

        requests = []
        servers.append(HTTPServer(("127.0.0.1", 0), Handler))
        Thread(target=servers[-1].serve_forever, args=[0.01], daemon=True).start()
        place = f"127.0.0.1:{servers[-1].server_port}"
        if allowed:
            monkeypatch.setenv("RESEARCH_ALLOW", place, prepend=",")
        return f"http://{place}/", requests

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def test_addresses_are_classified():
    private = """127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 224.0.0.1
        192.0.0.192 :: ::1 fe80::1 fd00::1 fec0::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1
        64:ff9b::a00:1 2002:a00:1::"""
    assert not any(map(is_public, private.split()))
    assert all(map(is_public, ["93.184.216.34", "2606:2800:220:1::1", "::ffff:93.184.216.34"]))


def test_the_main_text_is_extracted_and_remembered(serve, call):
    url, requests = serve(PAGE.encode("gbk"))
    page = call({"url": url + "茶 1"}).output
    assert (page["title"], page["text"]) == ("Tea & 茶", "Steep for 3 minutes.\n绿茶 80")
    assert call({"url": url + "茶 1", "find": "绿茶"}).output["passages"] == ["绿茶 80"]
    assert len(requests) == 1


def test_a_private_address_is_refused_also_behind_a_redirect(serve):
    closed, requests = serve(allowed=False)
    for url in (closed, serve(status=302, Location=closed)[0]):
        with pytest.raises(SkillError, match="private address"):
            download_page(url)
    assert requests == []
    assert download_page(serve(status=302, Location=serve(b"here")[0])[0])[1] == "here"


def test_what_is_no_page_is_refused(serve, tmp_path):
    for says, answer in {
        "larger than": {"body": b"x" * (MAX_BYTES + 1)},
        "not an http": {"status": 302, "Location": tmp_path.as_uri()},
        "redirects": {"status": 302, "Location": "/"},
        "not a page": {"Content-Type": "image/png"},
        "404": {"status": 404},
    }.items():
        with pytest.raises(SkillError, match=says):
            download_page(serve(**answer)[0])
