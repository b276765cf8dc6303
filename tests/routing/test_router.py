import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic_ai import ModelResponse, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from skillwinnow import InputError, Library, Router, route, select
from skillwinnow.runs import from_records

SKILLS = {
    "weather": "Get the weather forecast for a city.",
    "flights": "Search and book airline tickets.",
    "invoices": "Create an invoice and send it to a customer.",
    "recipes": "Suggest a recipe from the ingredients at hand.",
    "translate": "Translate text between languages.",
    "fanyi": "把合同翻译成英文。",
    "tianqi": "查询城市的天气预报。",
}


@pytest.fixture(params=["model", "lexical"])
def embedding_mode(request, monkeypatch):
    if request.param == "lexical":
        monkeypatch.setenv("SKILLWINNOW_EMBEDDINGS", "none")


@pytest.fixture
def open_library(tmp_path):
    """Open `SKILLS` and the given ones, each a description or a tool's fields, as a tool list."""

    def write(config="", **extra_skills):
        tools = [
            {"name": name, **(value if isinstance(value, dict) else {"description": value})}
            for name, value in (SKILLS | extra_skills).items()
        ]
        (tmp_path / "tools.json").write_text(json.dumps(tools))
        (tmp_path / "skillwinnow.toml").write_text(config)
        return Library.open(tmp_path / "tools.json")

    return write


def test_lexical_ranking_is_empty_without_a_shared_term(open_library, monkeypatch):
    monkeypatch.setenv("SKILLWINNOW_EMBEDDINGS", "none")
    runs = from_records([{"query": "get me to Lisbon", "steps": ["flights"]}])
    router = Router(open_library(), runs)
    assert router.route("nightly job is red, have a look").skills == []
    assert get_top_skill(router, "Lisbon") == "flights"


def get_top_skill(router, query):
    return next((match.name for match in router.route(query).skills), None)


def build_run(skill, query, status="success", **fields):
    return {"query": query, "steps": [{"skill": skill, "status": status}], **fields}


def test_route_matches_terms_in_english_and_chinese(open_library, embedding_mode):
    router = Router(open_library())
    queries = [
        "the forecast for Oslo",
        "明天北京天气怎么样",
        "invoice Acme",
        "the forecast for Oslo",
    ]
    routes = router.route_many(queries, top=2)
    assert [result.skills[0].name for result in routes] == [
        "weather",
        "tianqi",
        "invoices",
        "weather",
    ]
    assert all(result.fits and len(result.skills) <= 2 for result in routes)
    assert routes == [router.route(query, top=2) for query in queries]


def test_route_matches_by_embedding_without_shared_terms(open_library):
    assert route(open_library().path, "Will it rain tomorrow?").skills[0].name == "weather"


@pytest.mark.parametrize("query", ["Who painted Guernica?", "给猫起名", " ", "?!"])
def test_route_reports_that_no_skill_fits(open_library, embedding_mode, query):
    assert not route(open_library(), query).fits


def test_weight_demotes_skill_below_rival_only(open_library, embedding_mode):
    query, rival = "weather forecast for my city", {"outlook": "Show a city's weather forecast."}
    assert get_top_skill(Router(open_library(**rival)), query) == "weather"
    assert (
        get_top_skill(Router(open_library("[weights]\nweather = 0.2", **rival)), query) == "outlook"
    )
    assert get_top_skill(Router(open_library("[weights]\nweather = 0.1")), query) == "weather"


def test_alias_resolves_in_requests_and_logs(open_library, embedding_mode):
    renamed = open_library('[aliases]\nzorp-tool = "recipes"')
    assert get_top_skill(Router(renamed), "use zorp-tool on this invoice") == "recipes"
    runs = from_records([build_run("zorp-tool", "leftover aubergines")] * 2)
    assert get_top_skill(Router(renamed, runs), "leftover aubergines") == "recipes"


@pytest.mark.parametrize(
    "exclusion",
    [
        {"not_suitable_for": ["Scanned images; use ocr."]},
        {"description": "Extract text from a PDF file. Not for forms or scanned images (use ocr)."},
        {"description": "Extract text from a PDF file. DO NOT USE FOR: forms, scanned images."},
        {"description": "Don't use it for forms, e.g. tax,\nscanned images\nExtract PDF file text"},
    ],
)
def test_exclusion_applies_only_to_matching_request(open_library, embedding_mode, exclusion):
    pdf = {"description": "Extract text from a PDF file."}
    ocr = "Recognize the characters in a scanned page."
    excluded_request = "extract text from a PDF file of scanned images"
    assert get_top_skill(Router(open_library(pdf=pdf, ocr=ocr)), excluded_request) == "pdf"
    router = Router(open_library(pdf=pdf | exclusion, ocr=ocr))
    assert get_top_skill(router, excluded_request) == "ocr"
    assert get_top_skill(router, "extract the text from this PDF") == "pdf"


def test_chinese_exclusion_applies(open_library):
    skills = {"zhaiyao": "总结网页内容，生成摘要。不适用于：精确引用原文（用 yinyong）。"}
    router = Router(open_library(**skills, yinyong="引用原文。"))
    assert get_top_skill(router, "总结网页内容") == "zhaiyao"
    assert get_top_skill(router, "精确引用网页原文") == "yinyong"


def test_negation_in_description_is_not_exclusion(open_library, embedding_mode):
    router = Router(
        open_library(doctor='Use when the error says "SDK not found" or builds do not start.')
    )
    assert get_top_skill(router, "builds do not start") == "doctor"


def test_merged_trigger_keeps_its_score(open_library, embedding_mode):
    query, refund = "refund a cancelled order", "Refund a cancelled order."
    both = f"{SKILLS['invoices']} Also (refunds): {refund}"
    (alone,) = route(open_library(refunds=refund), query, top=1).skills
    (merged,) = route(open_library(invoices=both), query, top=1).skills
    assert (alone.name, merged.name) == ("refunds", "invoices")
    assert merged.score == pytest.approx(alone.score, abs=0.001)


JARGON = ["run the month-end zeta batch", "start the zeta batch now", "zeta batch for March"]


def test_examples_add_vocabulary_without_hiding_other_skills(open_library, embedding_mode):
    router = Router(open_library(), from_records(build_run("invoices", query) for query in JARGON))
    assert get_top_skill(Router(open_library()), "kick off the zeta batch") != "invoices"
    assert get_top_skill(router, "kick off the zeta batch") == "invoices"
    assert get_top_skill(router, "create an invoice for a customer") == "invoices"
    assert get_top_skill(router, "run the weather forecast for March") == "weather"


def test_narrow_examples_keep_other_uses_of_skill(open_library, embedding_mode):
    runs = from_records(build_run("invoices", f"run zeta batch number {n}") for n in range(50))
    router = Router(open_library(quotes="Draft a quote for a customer."), runs)
    assert get_top_skill(router, "send an invoice to a customer") == "invoices"


@pytest.mark.parametrize(
    "failure",
    [
        {"task_success": False},
        {"score": 0.2},
        {"status": "failure"},
        {"feedback": {"rating": "bad"}},
    ],
)
def test_failed_calls_are_not_examples(open_library, failure):
    runs = from_records(build_run("invoices", query, **failure) for query in JARGON)
    assert route(open_library(), JARGON[0], runs=runs) == route(open_library(), JARGON[0])


def test_dependency_calls_are_not_examples(open_library):
    tools = open_library(billing={"description": "Bill.", "dependencies": ["invoices"]})
    direct_runs = [build_run("billing", query) for query in JARGON]
    nested = [run | {"steps": [*run["steps"], {"skill": "invoices"}]} for run in direct_runs]
    routes = [route(tools, "zeta batch", runs=from_records(runs)) for runs in (direct_runs, nested)]
    assert routes[0] == routes[1]


def test_route_reads_request_after_pasted_data(open_library, embedding_mode):
    assert (
        get_top_skill(Router(open_library()), "12, 345; " * 5000 + "Book airline tickets.")
        == "flights"
    )


def test_route_is_not_dominated_by_long_url(open_library):
    url = "https://www.example.com/kitchen/cooking/dinner/meals/baking/soup.html?food=pasta"
    assert get_top_skill(Router(open_library().path), f"Put {url} into French") == "translate"


def test_lexical_route_prefers_first_clause(open_library):
    router = Router(open_library(jipiao="预订机票。", jiudian="预订酒店。"))
    assert get_top_skill(router, "预订机票，我住在酒店") == "jipiao"
    assert get_top_skill(router, "预订酒店，我已有机票") == "jiudian"


def test_newest_correction_overrides_text_and_examples(open_library, embedding_mode):
    query = "weather forecast for my trip to Rome"
    records = [build_run("weather", query)] * 30 + [
        build_run("weather", query, timestamp=day, feedback={"should_have_been": name})
        for day, name in [("2026-05-02", "flights"), ("2026-05-01", "recipes")]
    ]
    router = Router(open_library(), from_records(records))
    assert get_top_skill(router, query) == "flights"
    assert get_top_skill(router, "get the forecast for a city") == "weather"


def test_route_handles_empty_inputs_and_rejects_invalid_top(open_library, tmp_path):
    (tmp_path / "empty").mkdir()
    assert (
        route(tmp_path / "empty", "anything", runs=from_records([build_run("a", "b")])).skills == []
    )
    assert (
        get_top_skill(Router(open_library(), from_records([{"steps": []}])), "weather") == "weather"
    )
    with pytest.raises(InputError, match="top"):
        route(open_library(), "weather", top=0)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)
@given(st.text(min_size=1), st.text(), st.integers(1, 20))
def test_route_returns_sorted_probabilities(open_library, description, query, top):
    router = Router(open_library(odd=description), from_records([build_run("odd", description)]))
    scores = [match.score for match in router.route(query, top).skills]
    assert scores == sorted(scores, reverse=True)
    assert len(scores) <= top
    assert 0 <= sum(scores) <= 1.001


def test_select_chooses_category_then_skill(open_library):
    tagged = {
        name: {"description": SKILLS[name], "tags": ["travel"]} for name in ("weather", "flights")
    }
    prompts, choices = [], iter(["other", "(none)", "flights", "(none)"])

    def choose(messages, info):
        prompts.append(messages[-1].parts[-1].content)
        return ModelResponse([ToolCallPart(info.output_tools[0].name, {"response": next(choices)})])

    router = Router(open_library(**tagged))
    assert select(router, "get me to Rome", FunctionModel(choose)) == "flights"
    assert "- travel: " in prompts[0] and SKILLS["flights"] not in prompts[0]
    assert SKILLS["flights"] in prompts[2] and "recipes" not in prompts[2]
    assert select(router, "sing", FunctionModel(choose)) is None


def test_route_command_reads_queries_file(cli, open_library, write_log, tmp_path):
    tools = open_library().path
    logs = write_log([build_run("invoices", query) for query in JARGON])
    lines = '\ufeff{"query": "zeta batch"}\r\n\r\n{"Query": "天气预报"}\r\n{"query": ""}\r\n'
    (tmp_path / "q.jsonl").write_bytes(lines.encode())
    process = cli("route", tools, "--queries", "q.jsonl", "--logs", logs, "--top", 1, "--json")
    results = json.loads(process.stdout)["results"]
    assert [[s["name"] for s in r["skills"]] for r in results] == [["invoices"], ["tianqi"], []]
    assert results[0]["query"] == "zeta batch"
    assert "None fits" in cli("route", tools, "给猫起名").stdout
    (tmp_path / "q.jsonl").write_text('{"query": "a"}\n{"text": "b"}\n')
    assert "record 2" in cli("route", tools, "--queries", "q.jsonl", status=2).stderr


def test_route_command_defaults_to_host_skills(cli, write_skill, private_home, monkeypatch):
    monkeypatch.setenv("SKILLWINNOW_EMBEDDINGS", "none")
    write_skill("pdf", "Make a PDF.", root=private_home / ".claude" / "skills")
    assert cli("route", "make a pdf").stdout.split()[1] == "pdf"


def test_cached_index_follows_body_edit_and_survives_corruption(
    write_skill, tmp_path, private_home
):
    filler = "Follow the steps in order. " * 2000
    for number in range(8):
        write_skill(f"skill-{number}", "Handle a task.", f"Use tool{'abcdefgh'[number]}. {filler}")
    expected = route(tmp_path / "skills", "run toolc")
    assert expected.skills[0].name == "skill-2"
    (cache_file,) = (private_home / "skillwinnow/cache/routing").iterdir()
    inode = cache_file.stat().st_ino
    assert route(tmp_path / "skills", "run toolc") == expected
    assert cache_file.stat().st_ino == inode

    cache_file.write_bytes(b"damaged")
    assert route(tmp_path / "skills", "run toolc") == expected
    write_skill("skill-5", "Handle a task.", f"Use toolz. {filler}")
    assert route(tmp_path / "skills", "run toolz").skills[0].name == "skill-5"
