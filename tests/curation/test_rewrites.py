import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from skillwinnow import Library, Router, apply, check, rewrite, rollback
from skillwinnow.changes import save_verdict
from skillwinnow.core.errors import InputError, RefusedError
from skillwinnow.curation.plan import Decision, Plan, Score
from skillwinnow.curation.rewrites.edits import compute_edit
from skillwinnow.curation.rewrites.labeled_requests import read_labeled_requests
from skillwinnow.estimation.results import Estimate
from skillwinnow.models.llm import ModelError
from skillwinnow.runs import from_records
from skillwinnow.similarity import find_overlap


@pytest.fixture(autouse=True)
def disable_embeddings(monkeypatch):
    monkeypatch.setenv("SKILLWINNOW_EMBEDDINGS", "none")


def create_scripted_model(*answers):
    """Return a model that responds with `answers` in order, and the list of its prompts."""
    prompts = []

    def reply(messages, info):
        prompts.append(messages[0].parts[-1].content)
        answer = answers[min(len(prompts), len(answers)) - 1]
        return ModelResponse([ToolCallPart(info.output_tools[0].name, answer)])

    return FunctionModel(reply), prompts


def create_plan(library, *decisions, **fields):
    overrides = {decision.skill: decision for decision in decisions}
    all_decisions = [
        overrides.get(skill.name) or Decision(skill=skill.name, action="keep") for skill in library
    ]
    return Plan(library=str(library.path), decisions=all_decisions, **fields)


def get_edited_decisions(plan):
    return {decision.skill: decision for decision in plan.decisions if decision.edits}


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def route_request(library, request):
    return Router(library).route(request).skills[0].name


@given(*[st.lists(st.sampled_from(["a\n", "b\n", "\n", "ab"]), max_size=8).map("".join)] * 2)
@example("b\nb\nb\n", "b\na\n")
def test_compute_edit_reproduces_new_text(before, after):
    edit = compute_edit("file", before, after)
    assert before.count(edit.old) == 1
    assert before.replace(edit.old, edit.new) == after


# Trigger refinement

DESCRIPTIONS = {
    "pdf-text": "Extract the text of a PDF file, page by page.",
    "ocr": "Recognise writing in scanned images and photos.",
    "mail": "Send an email with a receipt to a customer.",
}
MISROUTED_REQUESTS = [
    f"Extract the text of the scanned PDF receipt from Zorblatt {n}" for n in (4471, 4472)
]


def make_corrected_runs(requests=MISROUTED_REQUESTS, called="pdf-text", correct_skill="ocr"):
    feedback = {"should_have_been": correct_skill}
    return [
        {"query": query, "steps": [{"skill": called}], "feedback": feedback} for query in requests
    ]


def write_library(layout, tmp_path):
    root = tmp_path / "skills"
    root.mkdir()
    if layout == "tools":
        entries = [{"name": name, "description": text} for name, text in DESCRIPTIONS.items()]
        (root / "tools.json").write_text(json.dumps(entries))
        return root / "tools.json"
    for name, text in DESCRIPTIONS.items():
        (root / name).mkdir()
        if layout == "package":
            manifest = f"skill:\n  name: {name}\n  not_suitable_for:\n  - Spreadsheets\n"
            manifest += f"  version: 1.10 # keep me\n  description: {text}\n"
            (root / name / "manifest.yaml").write_text(manifest)
            (root / name / "main.py").write_text("")
        else:
            skill = f"\ufeff---\nname: {name}\ndescription: >\n  {text}\n---\nSteps.\n"
            (root / name / "SKILL.md").write_bytes(skill.replace("\n", "\r\n").encode())
    return root


@pytest.mark.parametrize("layout", ["instructions", "package", "tools"])
def test_misroutes_become_exclusions_without_model_or_quotes(layout, tmp_path):
    library = Library.open(write_library(layout, tmp_path))
    before, request = read_files(tmp_path), "Extract the text of a scanned PDF"
    plan = rewrite(library, create_plan(library), from_records(make_corrected_runs()))
    assert read_files(tmp_path) == before
    assert "zorblatt" not in repr(plan).lower() and "4471" not in repr(plan)
    assert route_request(library, request) == "pdf-text"

    apply(plan)
    after = Library.open(library.path)
    trigger_text = " ".join([after["pdf-text"].description, *after["pdf-text"].not_suitable_for])
    assert "scanned" in trigger_text and "(use ocr)" in trigger_text
    assert ("Spreadsheets" in trigger_text) == (layout == "package")
    assert route_request(after, request) == "ocr"
    assert route_request(after, "Extract the text of this PDF") == "pdf-text"
    assert check(after).passed
    rollback(library.path)
    assert read_files(tmp_path) == before


def test_inclusions_use_common_words_and_omit_names(tmp_path, monkeypatch):
    monkeypatch.delenv("SKILLWINNOW_EMBEDDINGS")
    library = Library.open(write_library("tools", tmp_path))
    requests = [
        "read this passport for Smith with zorblatt today, project falcon only",
        "my passport scan, dear Smith, shows zorblatt twice, project falcon only",
        "a passport that Smith sent about zorblatt again, project falcon only",
    ]
    plan = rewrite(library, create_plan(library), from_records(make_corrected_runs(requests)))
    assert (
        get_edited_decisions(plan)["ocr"].edits[0].new
        == DESCRIPTIONS["ocr"] + " Also for passport."
    )
    assert not any(word in repr(plan).lower() for word in ("smith", "zorblatt", "falcon"))


def test_quote_option_allows_request_terms(tmp_path):
    library = Library.open(write_library("tools", tmp_path))
    plan = rewrite(library, create_plan(library), from_records(make_corrected_runs()), quote=True)
    assert "zorblatt" in repr(get_edited_decisions(plan))


def test_exclusions_omit_terms_of_served_requests(tmp_path):
    library = Library.open(write_library("tools", tmp_path))
    served = {"query": "text of my PDF receipt", "steps": ["pdf-text"], "task_success": True}
    plan = rewrite(library, create_plan(library), from_records([*make_corrected_runs(), served]))
    (edit,) = get_edited_decisions(plan)["pdf-text"].edits
    assert "scanned" in edit.new and "receipt" not in edit.new


def test_model_exclusion_that_loses_requests_is_dropped(tmp_path):
    library = Library.open(write_library("tools", tmp_path))
    requests = [f"text of the PDF photos, part {n}" for n in range(5)]
    served = [{"query": query, "steps": ["pdf-text"], "task_success": True} for query in requests]
    model, _ = create_scripted_model({"not_for": ["photos (use ocr)"], "also_for": []})
    runs = from_records(make_corrected_runs() + served)
    plan = rewrite(library, create_plan(library), runs, model=model)
    assert "pdf-text" not in get_edited_decisions(plan)
    assert "pdf-text were dropped" in plan.notes[-1]


def test_response_that_quotes_a_request_is_retried(tmp_path):
    library = Library.open(write_library("tools", tmp_path))
    model, prompts = create_scripted_model(
        {"not_for": ["anything from zorblatt (use ocr)"], "also_for": []},
        {"not_for": ["scanned pages (use ocr)"], "also_for": []},
        {"not_for": [], "also_for": ["paper documents"]},
    )
    plan = rewrite(library, create_plan(library), from_records(make_corrected_runs()), model=model)
    assert "quotes a logged request" in prompts[1]
    assert "zorblatt" not in repr(plan).lower() and get_edited_decisions(plan)


def test_chinese_skills_get_chinese_boundaries(write_skill):
    write_skill("fapiao", "查询订单的发票并发送给客户。")
    library = Library.open(write_skill("tuikuan", "办理退款，把钱退回原账户。").parent)
    runs = from_records(
        make_corrected_runs(["订单发票要退款", "这张发票的订单退款了吗"], "fapiao", "tuikuan")
    )
    (edit,) = get_edited_decisions(rewrite(library, create_plan(library), runs))["fapiao"].edits
    assert "不适用于退款（请用 tuikuan）。" in edit.new


def test_harmed_task_type_becomes_a_boundary(tmp_path):
    library = Library.open(write_library("tools", tmp_path))
    by_type = {"refund_claims": Estimate(-0.3, -0.4, -0.2, 90, "matched")}
    by_type["billing"] = Estimate(-0.1, -0.3, 0.1, 9, "matched")
    scores = {"mail": Score(calls=99, tokens=9, utility=None, by_type=by_type)}
    plan = create_plan(
        library, Decision(skill="mail", action="keep", finding="trigger"), scores=scores
    )
    (edit,) = get_edited_decisions(rewrite(library, plan))["mail"].edits
    assert edit.new == DESCRIPTIONS["mail"] + " Not for refund claims."


def test_outcomes_label_a_misroute_only_when_significant(tmp_path):
    library = Library.open(write_library("tools", tmp_path))

    def find_misroutes(successful_skills):
        records = [
            {
                "task_id": n,
                "query": f"q{n}",
                "steps": [name],
                "task_success": name == successful_skill,
            }
            for n, successful_skill in enumerate(successful_skills)
            for name in ("ocr", "pdf-text")
        ]
        return {
            (example.wrong_skill, example.correct_skill)
            for example in read_labeled_requests(library, from_records(records))
            if example.wrong_skill
        }

    assert find_misroutes(["ocr"] * 8) == {("pdf-text", "ocr")}
    assert find_misroutes(["ocr"] * 8 + ["pdf-text"] * 5) == set()


def test_command_shows_diffs_and_updates_the_plan_once(cli, tmp_path, write_log):
    library = Library.open(write_library("instructions", tmp_path))
    create_plan(library).save(tmp_path / "plan.json")
    logs = write_log(make_corrected_runs())
    output = cli("rewrite", "--logs", logs).stdout
    assert "+++ pdf-text/SKILL.md" in output and "Not for scanned" in output
    assert "pdf-text" in get_edited_decisions(Plan.load(tmp_path / "plan.json"))
    assert json.loads(cli("rewrite", "--logs", logs, "--json").stdout)["rewrites"] == []


# Merges by a model

STEPS = "1. Open the ticket.\n2. Never refund more than 200 euros.\n3. Run `refund --now`."
DUPLICATE_STEPS = "- Open the ticket.\n- Email the customer a confirmation."
TRIGGERS = ["Refund an order to a customer.", "Give a customer the money back for a return."]
MERGED_STEPS = STEPS + "\n4. Email the customer a confirmation."


@pytest.fixture
def duplicates(write_skill):
    write_skill("refund", TRIGGERS[0], STEPS)
    write_skill("shipping", "Track a parcel, or book a courier for a return.", "Look it up.")
    library = Library.open(write_skill("money-back", TRIGGERS[1], DUPLICATE_STEPS).parent)
    return library, create_plan(
        library, Decision(skill="money-back", action="merge", into="refund")
    )


def test_merge_keeps_every_instruction_and_both_triggers(duplicates):
    library, plan = duplicates
    before = read_files(library.path)
    model, prompts = create_scripted_model(
        *({"triggers": TRIGGERS, "body": body} for body in (STEPS, MERGED_STEPS))
    )
    apply(rewrite(library, plan, model=model))
    assert "Email the customer a confirmation" in prompts[1].rpartition("refused")[2]
    after = Library.open(library.path)
    assert MERGED_STEPS in after["refund"].body
    assert after["refund"].description == f"{TRIGGERS[0]} Also (money-back): {TRIGGERS[1]}"
    assert route_request(after, "money back for my return") == "refund"
    rollback(library.path)
    assert read_files(library.path) == before


def test_merge_that_rewords_an_instruction_requires_passed_verification(duplicates):
    library, plan = duplicates
    original_files = read_files(library.path)
    reworded_body = MERGED_STEPS.replace("a confirmation", "a signed confirmation")
    model, _ = create_scripted_model({"triggers": TRIGGERS, "body": reworded_body})
    rewritten = rewrite(library, plan, model=model)
    assert get_edited_decisions(rewritten)["refund"].needs_verification
    with pytest.raises(RefusedError, match="verify"):
        apply(rewritten)
    assert read_files(library.path) == original_files

    save_verdict(rewritten, "pass", "")
    apply(rewritten)
    assert reworded_body in Library.open(library.path)["refund"].body


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ({"body": MERGED_STEPS.replace("200", "2000")}, "dropped or changed"),
        ({"body": MERGED_STEPS.replace("Never refund", "Refund")}, "dropped or changed"),
        ({"body": MERGED_STEPS.replace("--now", "--later")}, "dropped or changed"),
        ({"body": MERGED_STEPS.replace("a confirmation", "a voucher")}, "dropped or changed"),
        ({"triggers": ["Does both."]}, "2 triggers"),
        ({"triggers": [TRIGGERS[0], "word " * 300]}, "1,024"),
        ({"triggers": [TRIGGERS[0], "Pay up."]}, "routed elsewhere"),
    ],
)
def test_invalid_model_merge_preserves_original_decisions(duplicates, answer, message):
    library, plan = duplicates
    model, _ = create_scripted_model({"triggers": TRIGGERS, "body": MERGED_STEPS} | answer)
    runs = from_records([{"query": "give for a return", "steps": ["money-back"]}])
    rewritten = rewrite(library, plan, runs, model=model)
    assert rewritten.decisions == plan.decisions
    assert message in rewritten.notes[0]


def test_provider_failure_preserves_completed_rewrites(duplicates):
    library, plan = duplicates
    answers = [{"triggers": TRIGGERS, "body": MERGED_STEPS}]

    def reply(messages, info):
        if not answers:
            raise ModelHTTPError(503, "test")
        return ModelResponse([ToolCallPart(info.output_tools[0].name, answers.pop())])

    runs = from_records([{"steps": [{"skill": "shipping", "status": "failure"}]}] * 3)
    new = rewrite(library, plan, runs, model=FunctionModel(reply))
    assert list(get_edited_decisions(new)) == ["refund"] and "503" in new.notes[0]
    with pytest.raises(ModelError, match="503"):
        rewrite(library, plan, runs, model=FunctionModel(reply))


def test_without_a_model_text_is_not_merged(duplicates):
    assert rewrite(*duplicates) == rewrite(*duplicates, only=["merge"])
    assert not get_edited_decisions(rewrite(*duplicates))
    for options in {"only": ["repair"]}, {"merge": [("refund", "shipping")]}:
        with pytest.raises(InputError, match="model"):
            rewrite(*duplicates, **options)


def test_generalised_skill_requires_verification(write_skill):
    steps = "1. Find the city.\n2. Ask the service for the {} there.\n3. Keep the next 3 days.\n"
    steps += "4. Convert to the local time zone.\n5. Answer in a short table."
    triggers = [f"Get the {subject} forecast for a city." for subject in ("weather", "air quality")]
    write_skill("weather", triggers[0], steps.format("weather"))
    library = Library.open(write_skill("air", triggers[1], steps.format("air quality")).parent)
    answer = {"name": "forecast", "triggers": triggers[::-1]}
    bodies = (steps.format(subject) for subject in ("weather", "weather or the air quality"))
    model, prompts = create_scripted_model(*(answer | {"body": body} for body in bodies))
    plan = rewrite(library, create_plan(library, overlaps=find_overlap(library).pairs), model=model)
    assert len(prompts) == 2
    actions = {
        decision.skill: (decision.action, decision.into)
        for decision in plan.decisions
        if decision.needs_verification
    }
    merged = ("merge", "forecast")
    assert actions == {"air": merged, "weather": merged, "forecast": ("add", None)}
    with pytest.raises(RefusedError, match="verif"):
        apply(plan)

    save_verdict(plan, "pass", "")
    apply(plan)
    after = Library.open(library.path)
    assert [skill.name for skill in (*after, *after.resolve("weather"))] == ["forecast"] * 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1. Open the ticket.", "1. Open the ticket, and check that it was paid.", None),
        ("1. Open the ticket.\n", "", "drop"),
        ("no such line", "x", "exactly once"),
        ("name: refund", "name: refund\nallowed-tools: Bash", "frontmatter"),
        ("the ticket.", "the ticket, such as A-7781.", "quotes"),
    ],
)
def test_repair_reads_failed_runs(duplicates, old, new, message):
    library, _ = duplicates
    failed = {"query": "refund A-7781", "steps": [{"skill": "refund", "status": "failure"}]}
    answer = {"cause": "Unpaid orders fail.", "replacements": [{"old": old, "new": new}]}
    model, prompts = create_scripted_model(answer)
    plan = rewrite(library, create_plan(library), from_records([failed] * 3), model=model)
    assert "refund (failure)" in prompts[0] and "7781" not in repr(plan)
    if message:
        assert not get_edited_decisions(plan) and message in plan.notes[0]
    else:
        assert get_edited_decisions(plan)["refund"].needs_verification
        assert get_edited_decisions(plan)["refund"].edits[0].new == new + "\n"


def test_rejected_draft_is_logged_masked_and_kept_out_of_plan(duplicates, caplog):
    library, plan = duplicates
    model, _ = create_scripted_model({"triggers": TRIGGERS, "body": "Zebra. password=hunter2abc"})
    rewritten = rewrite(library, plan, model=model)
    assert not get_edited_decisions(rewritten)
    assert "body: Zebra. password=[masked]" in caplog.text
    assert "Zebra" not in repr(rewritten)
