import re


def execute(payload, context):
    """Each cell quotes the passage of that page that best fits the aspect."""
    aspects, titles, missing = payload["aspects"], [], []
    rows = [format_row(["Page", *aspects]), "|---" * (len(aspects) + 1) + "|"]
    for url in payload["urls"]:
        pages = [context.call("fetch_webpage", {"url": url, "find": a}) for a in aspects]
        titles.append(title := pages[0]["title"])
        cells = [page["passages"][0] if page["passages"] else "" for page in pages]
        missing += [f"{title}: {a}" for a, cell in zip(aspects, cells, strict=True) if not cell]
        rows.append(format_row([title, *cells]))
    return {"titles": titles, "missing": missing, "markdown": "\n".join(rows)}


def format_row(cells):
    """Escape `cells`, so that page text cannot add a column, a link or markup."""
    escaped = (re.sub(r"[\\|<>\[\]*_`&]", r"\\\g<0>", " ".join(cell.split())) for cell in cells)
    return f"| {' | '.join(escaped)} |"
