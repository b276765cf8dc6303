"""A research assistant: a chain where there is no model, and an agent where there is one."""

import argparse
import os
import sys
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

from skillwinnow import Chain, Runtime, SkillwinnowError

EXAMPLE_DIRECTORY = Path(__file__).parent


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def serve(directory, port=0):
    """Serve a folder on loopback, and let fetch_webpage reach that one private address."""
    handler = partial(QuietHandler, directory=directory)
    with ThreadingHTTPServer(("127.0.0.1", port), handler) as server:
        Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        address = f"127.0.0.1:{server.server_port}"
        os.environ["RESEARCH_ALLOW"] = f"{os.environ.get('RESEARCH_ALLOW', '')},{address}"
        try:
            yield f"http://{address}"
        finally:
            server.shutdown()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("urls", nargs="*", help="by default, the three pages in site/")
    parser.add_argument("--topic", default="Home batteries")
    parser.add_argument("--aspects", default="usable capacity,price,warranty")
    parser.add_argument("--model", help="such as anthropic:claude-sonnet-4-5")
    parser.add_argument("--port", type=int, default=8642, help="for site/; memory goes by URL")
    args = parser.parse_args()
    os.environ.setdefault("RESEARCH_REPORTS", "reports")
    with (
        serve(EXAMPLE_DIRECTORY / "site", args.port) as site,
        Runtime(EXAMPLE_DIRECTORY / "skills", model=args.model) as runtime,
    ):
        urls = args.urls or [
            f"{site}/{page.name}" for page in sorted((EXAMPLE_DIRECTORY / "site").iterdir())
        ]
        request = f"Compare {' '.join(urls)} on {args.aspects}, and save a report on {args.topic}."
        if args.model:
            from skillwinnow.runtime import Agent  # needs the `llm` extra

            answer = Agent(runtime, args.model).run(request)
            print(answer.text or f"Stopped at the {answer.status}.", f"(run {answer.run.run_id})")
            return
        chain_input = {"topic": args.topic, "urls": urls, "aspects": args.aspects.split(",")}
        result = Chain.load(EXAMPLE_DIRECTORY / "chain.yaml").run(runtime, chain_input, request)
    if result.error:
        sys.exit(f"step {result.failed_step}: {result.error}")
    for passage in result.output["remembered"]:
        print(f"Remembered: {passage}")
    print(Path(result.output["report"]).read_text("utf-8"))
    print(f"Saved as {result.output['report']}, in run {result.run_id}.")


if __name__ == "__main__":
    try:
        main()
    except (SkillwinnowError, OSError) as error:
        sys.exit(f"error: {error}")
