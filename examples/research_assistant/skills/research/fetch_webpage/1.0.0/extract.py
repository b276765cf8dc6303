"""The title and the main text of an HTML page, without its menus, scripts and footers."""

from collections import Counter
from html.parser import HTMLParser

SKIPPED_TAGS = {
    "script",
    "style",
    "noscript",
    "template",
    "svg",
    "nav",
    "aside",
    "footer",
    "button",
}
INLINE_TAGS = {"a", "abbr", "b", "code", "em", "i", "mark", "small", "span", "strong", "sub", "sup"}
INLINE_TAGS |= {"cite", "kbd", "q", "s", "time", "u", "var", "wbr"}
VOID_TAGS = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source"}
VOID_TAGS |= {"track", "wbr"}


class PageParser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.title = ""
        self.blocks: list[tuple[str, bool]] = []  # a text, and whether it is in the main part
        self._stack: list[tuple[str, str]] = []  # open tags, each with its role
        self._open_counts: Counter[str] = Counter()
        self._text: list[str] = []
        self._link_length = 0

    def handle_starttag(self, tag, attrs):
        self._end_block(tag)
        if tag not in VOID_TAGS:
            attributes = dict(attrs)
            if (
                tag in SKIPPED_TAGS
                or "hidden" in attributes
                or attributes.get("role") == "navigation"
            ):
                role = "#clutter"
            else:
                role = "#main" if {tag, attributes.get("role")} & {"main", "article"} else "#other"
            self._stack.append((tag, role))
            self._open_counts.update(self._stack[-1])

    def handle_endtag(self, tag):
        self._end_block(tag)
        while self._open_counts[tag] > 0:  # and whatever was left open inside it
            self._open_counts.subtract(closed := self._stack.pop())
            if closed[0] == tag:
                break

    def handle_data(self, data):
        if self._open_counts["#clutter"]:
            return
        if self._open_counts["title"]:
            self.title += data
        else:
            self._text.append(data)
            self._link_length += len(data.strip()) if self._open_counts["a"] else 0

    def _end_block(self, tag):
        if tag in ("td", "th"):  # a row stays on one line
            self._text.append(" ")
        elif tag not in INLINE_TAGS:
            text = " ".join("".join(self._text).split())
            if self._link_length < 0.7 * len(text):  # what is mostly links is a menu
                self.blocks.append((text, self._open_counts["#main"] > 0))
            self._text, self._link_length = [], 0


def extract(html: str) -> tuple[str, str]:
    page = PageParser()
    page.feed(html + "<p>")
    blocks = [text for text, main in page.blocks if main] or [text for text, _ in page.blocks]
    return " ".join(page.title.split()), "\n".join(blocks)
