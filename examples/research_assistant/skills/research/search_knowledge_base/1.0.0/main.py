import sqlite3
from contextlib import closing

from skillwinnow.models.text import terms

SEARCH = """
SELECT url, title, passages.text FROM passages JOIN pages USING (url)
WHERE passages MATCH ? ORDER BY rank LIMIT 10
"""


def execute(payload, context):
    """Read the memory that fetch_webpage writes."""
    expression = " OR ".join(f'"{term}"' for term in dict.fromkeys(terms(payload["query"])))
    with closing(sqlite3.connect(context.data / "memory.db", timeout=15)) as database:
        has_table = database.execute(
            "SELECT 1 FROM sqlite_master WHERE name = 'passages'"
        ).fetchone()
        rows = (
            database.execute(SEARCH, (expression,)).fetchall() if has_table and expression else []
        )
    return {
        "best": [f"{passage} ({url})" for url, _, passage in rows[:3]],
        "results": [{"url": url, "title": title, "passage": text} for url, title, text in rows],
    }
