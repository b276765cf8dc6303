import re
import sqlite3
import time
from contextlib import closing
from http.client import HTTPConnection, HTTPSConnection
from string import punctuation
from urllib.parse import quote, urljoin, urlsplit

from extract import extract
from guard import connect

from skillwinnow import SkillError
from skillwinnow.models.text import terms

MAX_BYTES = 2 << 20
MAX_REDIRECTS = 5
CACHE_TTL_SECONDS = 24 * 3600
SCHEMA = """
CREATE TABLE IF NOT EXISTS pages(url TEXT PRIMARY KEY, title TEXT, text TEXT, read_at REAL);
CREATE VIRTUAL TABLE IF NOT EXISTS passages USING fts5(terms, url UNINDEXED, text UNINDEXED);
"""


def execute(payload, context):
    url = payload["url"]
    with closing(sqlite3.connect(context.data / "memory.db", timeout=15)) as database:
        database.executescript(SCHEMA)
        query = "SELECT title, text FROM pages WHERE url = ? AND read_at > ?"
        cached = database.execute(query, (url, time.time() - CACHE_TTL_SECONDS)).fetchone()
        title, text = cached or store_page(database, url, *download_page(url))
    query_terms, lines = set(terms(payload["find"])), split_passages(text)
    if query_terms:
        scored = [(len(query_terms.intersection(terms(line))), line) for line in lines]
        lines = [line for score, line in sorted(scored, key=lambda s: -s[0]) if score]
    words = len(text.split())
    return {"title": title, "url": url, "words": words, "passages": lines[:3], "text": text}


def split_passages(text):
    return [part[:400] for part in re.split(r"\n|(?<=[.!?]) (?=[A-Z])|(?<=[。！？])", text) if part]


def store_page(database, url, title, text):
    rows = [(" ".join(terms(f"{title} {line}")), url, line) for line in split_passages(text)]
    with database:
        database.execute("REPLACE INTO pages VALUES (?, ?, ?, ?)", (url, title, text, time.time()))
        database.execute("DELETE FROM passages WHERE url = ?", (url,))
        database.executemany("INSERT INTO passages VALUES (?, ?, ?)", rows)
    return title, text


def download_page(url):
    for _ in range(MAX_REDIRECTS + 1):
        parts = urlsplit(url)
        kind = {"http": HTTPConnection, "https": HTTPSConnection}.get(parts.scheme)
        if not kind or not parts.hostname:
            raise SkillError(f"{url} is not an http or https address")
        with closing(
            kind(parts.hostname, parts.port or kind.default_port, timeout=10)
        ) as connection:
            connection._create_connection = connect
            target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
            connection.request(
                "GET", quote(target, punctuation), headers={"User-Agent": "research/1.0"}
            )
            response = connection.getresponse()
            if response.status not in (301, 302, 303, 307, 308):
                return read_response(response, url)
            url = urljoin(url, response.getheader("Location", ""))
    raise SkillError(f"more than {MAX_REDIRECTS} redirects")


def read_response(response, url):
    if response.status != 200:
        is_transient = response.status in (429, 502, 503, 504)
        raise SkillError(f"{url} answered {response.status}", transient=is_transient)
    kind = response.headers.get_content_type()
    if not kind.startswith("text/") and "html" not in kind:
        raise SkillError(f"{url} is {kind}, not a page")
    body = response.read(MAX_BYTES + 1)
    if len(body) > MAX_BYTES:
        raise SkillError(f"{url} is larger than {MAX_BYTES >> 20} MiB")
    declared = re.search(rb"""<meta[^>]+charset=["']?([\w-]+)""", body[:1024], re.IGNORECASE)
    charset = response.headers.get_content_charset(declared[1].decode() if declared else "utf-8")
    text = body.decode(charset, "replace").lstrip("\ufeff")
    title, text = extract(text) if "html" in kind else ("", text)
    return title or url, text
