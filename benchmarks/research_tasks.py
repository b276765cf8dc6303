"""The pages, tasks and scripted model of the research assistant benchmark."""

import html
import json
import random
import re
from dataclasses import dataclass, field
from itertools import product
from pydoc_data.topics import topics

from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart

from skillwinnow.models.text import count_tokens

REQUEST_TEMPLATES = {
    "summarize": [
        "Summarize {url} for me.",
        "Give me the gist of {url} in a line or two.",
        "I have no time to read {url}. What is it about?",
    ],
    "quote": [
        "Quote what {url} says about {words}.",
        "Look at {url} and find the exact wording on {words}.",
        "According to {url}, what is the rule for {words}?",
    ],
    "recall": [
        "What did we read earlier about {words}?",
        "Do we have any notes on {words}?",
        "Remind me what we found out about {words}.",
    ],
    "compare": [
        "Compare {urls} on {words} and save a report.",
        "Put {urls} side by side regarding {words}, and write it to a file.",
        "How do {urls} differ on {words}? Keep the result as a document.",
    ],
    "research": [
        "Read {urls}, collect the exact statements on {words}, and save them as a report.",
        "Pull quotations about {words} out of {urls} and write them up in a file.",
        "Go through {urls} for facts on {words}, then store the findings.",
    ],
}
SEARCH_QUERIES = {
    "web_page_summarize": "summarize a web page",
    "fetch_webpage": "read a web page",
    "search_knowledge_base": "search what was read before",
    "build_comparison_table": "compare pages in a table",
    "save_report": "save a report",
}


@dataclass
class Source:
    url: str
    sentence: str  # The sentence that the task requests.
    words: str  # Three of its words, which the request contains.


@dataclass
class ScriptedModel:
    """Replaces the model during one task, and counts its tokens and turns."""

    kind: str
    request: str
    sources: list[Source]
    tokens: int = 0
    turns: int = 0
    done: bool = False
    searches: int = 0
    needed: list[str] = field(default_factory=list)

    def __post_init__(self):
        self._plan = self._solve()

    def answer(self, messages, info):
        self._offered = {tool.name for tool in info.function_tools}
        returned = [p.content for p in messages[-1].parts if p.part_kind == "tool-return"]
        try:
            parts = [ToolCallPart(*call) for call in self._plan.send(returned or None)]
        except StopIteration as end:
            parts, self.done = [TextPart(end.value or "I could not do it.")], bool(end.value)
        tools = [(t.name, t.description, t.parameters_json_schema) for t in info.function_tools]
        message_parts = [part for message in messages for part in message.parts] + parts
        texts = [
            [p.tool_name, p.args] if p.part_kind == "tool-call" else p.content
            for p in message_parts
        ]
        self.tokens += count_tokens(serialize([info.instructions or "", tools, texts]))
        self.turns += 1
        return ModelResponse(parts=parts)

    def _solve(self):
        first = self.sources[0]
        if self.kind == "summarize":
            (observation,) = yield from self._use("web_page_summarize", {"url": first.url})
            return observation and (observation.get("summary") or observation["output"])["summary"]
        if self.kind == "recall":
            (observation,) = yield from self._use("search_knowledge_base", {"query": first.words})
            return (yield from self._read(observation, first.sentence))
        if self.kind == "compare":
            payload = {"urls": [s.url for s in self.sources], "aspects": first.words.split()}
            (observation,) = yield from self._use("build_comparison_table", payload)
            if not observation:
                return None
            stored = observation.get("output_id")
            report = {
                "table": f"${stored}.markdown" if stored else observation["output"]["markdown"]
            }
        else:
            calls = [{"url": source.url, "find": source.words} for source in self.sources]
            pages = yield from self._use("fetch_webpage", *calls)
            report = {"paragraphs": []}
            for observation, source in zip(pages, self.sources, strict=True):
                report["paragraphs"].append(
                    (yield from self._read(observation, source.sentence, "text"))
                )
            if self.kind == "quote" or not all(report["paragraphs"]):
                return all(report["paragraphs"]) and first.sentence
        (observation,) = yield from self._use("save_report", {"title": first.words, **report})
        return observation and f"Saved as {observation['output']['name']}."

    def _use(self, skill, *payloads):
        self.needed.append(skill)
        if skill not in self._offered:
            self.searches += 1
            yield [("search_skills", {"query": SEARCH_QUERIES[skill]})]
        if skill not in self._offered:
            return [None] * len(payloads)
        results = yield [(skill, payload) for payload in payloads]
        assert all(result["status"] == "success" for result in results), results
        return results

    def _read(self, observation, sentence, part=""):
        text, page, pages = (
            serialize(observation),
            0,
            observation.get("pages", 0) if observation else 0,
        )
        while sentence not in text and page < pages:
            page += 1
            asked = {"output_id": observation["output_id"], "page": page, "field": part}
            (read,) = yield [("fetch_output", asked)]
            text, pages = text + read["text"], read["pages"]
        return sentence if sentence in text else None


def serialize(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def write_pages(directory):
    """Each page's plain sentences, and its length in words."""
    directory.mkdir()
    pages = {}
    for name, text in sorted(topics.items()):
        paragraphs = [" ".join(part.split()) for part in text.split("\n\n")]
        body = "\n".join(f"<p>{html.escape(part)}</p>" for part in paragraphs)
        (directory / f"{name}.html").write_text(f"<title>{name}</title>{body}", "utf-8")
        sentences = [s for part in paragraphs for s in re.split(r"(?<=\.) (?=[A-Z])", part)]
        plain = [s for s in sentences if re.fullmatch(r"[A-Z][\w ,()-]{60,300}\.", s)]
        if plain := [s for s in plain if len(find_long_words(s)) >= 3]:
            pages[f"{name}.html"] = plain, len(text.split())
    return pages


def find_long_words(sentence):
    return sorted(set(re.findall(r"\b[a-z]{6,}\b", sentence)))


def generate_tasks(pages, site, rounds, seed):
    rng, tasks, read = random.Random(seed), [], []

    def source(name):
        sentence = rng.choice(pages[name][0])
        return Source(
            f"{site}/{name}", sentence, " ".join(rng.sample(find_long_words(sentence), 3))
        )

    for n, (kind, templates) in product(range(rounds), REQUEST_TEMPLATES.items()):
        count = 3 if kind in ("compare", "research") else 1
        names = rng.sample(read if kind == "recall" else sorted(pages), count)
        read += names
        sources = [source(name) for name in names]
        asked = sources if kind == "research" else sources[:1]
        words, urls = "; ".join(s.words for s in asked), ", ".join(s.url for s in sources)
        request = templates[n % len(templates)].format(url=urls, urls=urls, words=words)
        tasks.append((kind, request, sources))
    return tasks
